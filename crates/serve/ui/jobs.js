// What a model can do: each job's fields, example and request, and the function that draws its reply.

import * as results from "./results.js";

/**
 * A head, as `GET /models` lists it.
 * @typedef {object} Head
 * @property {string} name
 * @property {"question-answering" | "text-classification" | "token-classification" | "fill-mask"} task
 * @property {string[]} labels Empty if the head gives a score.
 * @property {boolean | null} pairs Null if the head does not know whether it reads pairs.
 * @property {number} max_input_length
 * @property {boolean} ranks
 * @property {boolean} zero_shot
 */

/**
 * A model, as `GET /models` lists it.
 * @typedef {object} Model
 * @property {string} name
 * @property {string | null} engine Null for a preprocessor alone.
 * @property {string | null} precision
 * @property {number} max_input_length
 * @property {boolean} embeds
 * @property {number | null} dimensions
 * @property {string[]} prompts
 * @property {string | null} mask_token
 * @property {Head[]} heads
 */

/**
 * @typedef {object} Field
 * @property {string} name What the user types is kept under this name, so jobs that share a name share the text.
 * @property {string} label
 * @property {"line" | "text" | "checkbox" | "choice"} control
 * @property {string} example A checkbox is on if this is not empty.
 * @property {string} [hint]
 * @property {number} [rows]
 * @property {string[]} [choices] Besides these, there is the empty choice, "Default".
 */

/** @typedef {Record<string, string>} Values The contents of a job's fields, by name. */

/**
 * @typedef {object} Job
 * @property {string} kind
 * @property {string} title
 * @property {string} about
 * @property {string} [head] The name of the head that does it, if one does.
 * @property {Field[]} fields
 * @property {(values: Values) => import("./api.js").Call} request
 * @property {(reply: any, values: Values) => results.View} draw
 */

/** How many answers, or words for a mask, to ask for. */
const CANDIDATES = 5;
/** The server takes this for any model's own mask token. */
const MASK = "[MASK]";

/**
 * Everything that a model can do, with its main job first.
 * @param {Model} model
 * @returns {Job[]}
 */
export function jobsOf(model) {
  const path = `models/${encodeURIComponent(model.name)}`;
  const jobs = model.heads.flatMap((head) =>
    jobsOfHead(model, head, `${path}/${encodeURIComponent(head.name)}`).map((job) => ({ ...job, head: head.name })),
  );
  return [...jobs, ...(model.embeds ? [similarity(model, path), embedding(model, path)] : []), tokens(path)];
}

/**
 * @param {Model} model
 * @param {Head} head
 * @param {string} path
 * @returns {Job[]}
 */
function jobsOfHead(model, head, path) {
  switch (head.task) {
    case "question-answering":
      return [answers(path)];
    case "token-classification":
      return [entities(head, path)];
    case "fill-mask":
      return [masks(model.mask_token ?? MASK, path)];
    case "text-classification":
      return [...(head.ranks ? [ranking(path)] : []), ...(head.zero_shot ? [zeroShot(path)] : []), labels(head, path)];
  }
}

/**
 * @param {string} path
 * @returns {Job}
 */
function answers(path) {
  return {
    kind: "answers",
    title: "Question answering",
    about: "Finds the span of the passage that answers the question.",
    fields: [
      { name: "question", label: "Question", control: "line", example: "What did people write on?" },
      {
        name: "passage",
        label: "Passage",
        control: "text",
        rows: 7,
        example:
          "A diptych is a pair of panels joined by a hinge. In ancient Rome it served as a notebook: people wrote " +
          "on a thin layer of wax, and smoothed it over to start again. Painters later borrowed the form for small " +
          "altarpieces that a traveller could fold shut and carry.",
      },
      {
        name: "impossible",
        label: "Allow “no answer”",
        control: "choice",
        choices: ["Yes", "No"],
        example: "",
        hint: "For models that were trained on unanswerable questions, as in SQuAD 2.0.",
      },
    ],
    request: (values) => ({
      path,
      body: {
        inputs: { question: values.question, context: values.passage },
        parameters: {
          top_k: CANDIDATES,
          handle_impossible_answer: values.impossible ? values.impossible === "Yes" : undefined,
        },
      },
    }),
    draw: (reply, values) => results.answers([reply].flat(), values.passage),
  };
}

/**
 * @param {Head} head
 * @param {string} path
 * @returns {Job}
 */
function entities(head, path) {
  return {
    kind: "entities",
    title: "Entities",
    about: "Tags words, and joins the words of one entity.",
    fields: [
      text(
        "Marie Curie left Warsaw for Paris in 1891, and later led the Radium Institute with her Polish and French students.",
      ),
    ],
    request: (values) => ({ path, body: { inputs: values.text, parameters: { aggregation_strategy: "first" } } }),
    draw: (reply, values) => results.entities(reply, values.text, head.labels),
  };
}

/**
 * @param {Head} head
 * @param {string} path
 * @returns {Job}
 */
function labels(head, path) {
  const scores = head.labels.length === 0;
  const what = head.pairs ? "a pair of texts" : "a text";
  /** @type {Field} */
  const second = { name: "second", label: "Second text", control: "text", rows: 3, example: "" };
  const fields = head.pairs
    ? [
        { ...text("The ferry left the harbour at dawn."), label: "First text", rows: 3 },
        { ...second, example: "A boat set out early in the morning." },
      ]
    : [text("The plot takes a while to get going, but the last hour is a delight.")];
  if (head.pairs === null) {
    fields.push({ ...second, name: "optional-second", rows: 2, hint: "Only for a model that reads pairs." });
  }
  return {
    kind: scores ? "score" : "labels",
    title: scores ? "Score" : "Classification",
    about: scores ? `Gives ${what} one score.` : `Gives the probability of each label for ${what}.`,
    fields,
    request: (values) => {
      const other = values.second ?? (values["optional-second"] || undefined);
      // TEI's `/predict` would put a regression's score through a sigmoid.
      return { path, body: { inputs: other === undefined ? values.text : { text: values.text, text_pair: other } } };
    },
    draw: ([ranked]) => (scores ? results.score(ranked[0].score) : results.labels(ranked)),
  };
}

/**
 * @param {string} path
 * @returns {Job}
 */
function zeroShot(path) {
  return {
    kind: "zero-shot",
    title: "Zero-shot",
    about: "Chooses among labels of your own, by asking whether the text entails each.",
    fields: [
      text("I was charged twice for my order, and I would like one payment back."),
      {
        name: "labels",
        label: "Labels",
        control: "line",
        example: "billing, delivery, technical support",
        hint: "Separate them with commas.",
      },
      { name: "multiple", label: "Several labels may apply", control: "checkbox", example: "" },
    ],
    request: (values) => ({
      path,
      body: {
        inputs: values.text,
        parameters: { candidate_labels: split(values.labels, /[,，،]/), multi_label: values.multiple !== "" },
      },
    }),
    draw: results.labels,
  };
}

/**
 * @param {string} path
 * @returns {Job}
 */
function ranking(path) {
  return {
    kind: "ranking",
    title: "Ranking",
    about: "Reads the query with each passage, and puts the most relevant first.",
    fields: [
      { name: "query", label: "Query", control: "line", example: "Why do leaves change colour in autumn?" },
      list("passages", "Passages", [
        "Autumn is a popular season for walking in the hills.",
        "Leaves turn yellow in autumn because their green chlorophyll breaks down.",
        "Most conifers keep their needles all year.",
        "Many trees change colour and lose their leaves.",
      ]),
    ],
    request: (values) => ({ path: `${path}/rerank`, body: { query: values.query, texts: lines(values.passages) } }),
    draw: (reply, values) => results.ranking(reply, lines(values.passages), "Passage"),
  };
}

/**
 * @param {string} ownMask
 * @param {string} path
 * @returns {Job}
 */
function masks(ownMask, path) {
  const hint = `Write ${ownMask === MASK ? MASK : `${MASK} or ${ownMask}`} for each gap.`;
  return {
    kind: "masks",
    title: "Fill mask",
    about: "Suggests words for a gap in the text.",
    fields: [{ ...text(`She poured a cup of ${MASK} and sat by the window.`), hint }],
    request: (values) => ({ path, body: { inputs: values.text, parameters: { top_k: CANDIDATES } } }),
    draw: (reply, values) => {
      const parts = values.text.split(MASK).flatMap((part) => part.split(ownMask));
      // The reply for one mask is a list, and for several a list of lists.
      return results.masks(Array.isArray(reply[0]) ? reply : [reply], parts);
    },
  };
}

/**
 * @param {Model} model
 * @param {string} path
 * @returns {Job}
 */
function similarity(model, path) {
  return {
    kind: "similarity",
    title: "Similarity",
    about: "Compares sentences by the cosine of their embeddings, from −1 to 1.",
    fields: [
      { name: "source", label: "Sentence", control: "line", example: "How do I reset my password?" },
      list("sentences", "Compare with", [
        "What are your opening hours?",
        "I forgot my password and cannot sign in.",
        "Can I change the email address on my account?",
        "The soup needs a little more salt.",
      ]),
      ...prompt(model),
    ],
    request: (values) => ({
      path: `${path}/similarity`,
      body: {
        inputs: { source_sentence: values.source, sentences: lines(values.sentences) },
        parameters: values.prompt ? { prompt_name: values.prompt } : undefined,
      },
    }),
    draw: (/** @type {number[]} */ cosines, values) => {
      const ranked = cosines.map((score, index) => ({ index, score })).sort((a, b) => b.score - a.score);
      return results.ranking(ranked, lines(values.sentences), "Sentence");
    },
  };
}

/**
 * @param {Model} model
 * @param {string} path
 * @returns {Job}
 */
function embedding(model, path) {
  return {
    kind: "embedding",
    title: "Embedding",
    about: "Turns a text into a vector of length 1, for search and clustering.",
    fields: [text("The ferry left the harbour at dawn."), ...prompt(model)],
    request: (values) => ({
      path: `${path}/embed`,
      body: { inputs: values.text, prompt_name: values.prompt || undefined },
    }),
    draw: (reply) => results.embedding(reply[0]),
  };
}

/**
 * @param {string} path
 * @returns {Job}
 */
function tokens(path) {
  return {
    kind: "tokens",
    title: "Tokens",
    about: "Shows how the preprocessor splits a text, and each token's id.",
    fields: [text("Tokenizers split unfamiliar words, like “diptych”, into smaller pieces.")],
    request: (values) => ({ path: `${path}/tokenize`, body: { inputs: values.text } }),
    draw: (reply, values) => results.tokens(reply[0], values.text),
  };
}

/**
 * @param {string} example
 * @returns {Field}
 */
function text(example) {
  return { name: "text", label: "Text", control: "text", rows: 5, example };
}

/**
 * @param {string} name
 * @param {string} label
 * @param {string[]} examples
 * @returns {Field}
 */
function list(name, label, examples) {
  return { name, label, control: "text", rows: 7, example: examples.join("\n"), hint: "Put each on its own line." };
}

/**
 * @param {Model} model
 * @returns {Field[]} The choice of a prompt, if the model has any.
 */
function prompt(model) {
  if (model.prompts.length === 0) return [];
  return [{ name: "prompt", label: "Prompt", control: "choice", example: "", choices: model.prompts }];
}

/**
 * @param {string} value
 * @returns {string[]}
 */
function lines(value) {
  return split(value, /\n/);
}

/**
 * @param {string} value
 * @param {RegExp} separator
 * @returns {string[]} The parts that are not blank.
 */
function split(value, separator) {
  return value
    .split(separator)
    .map((part) => part.trim())
    .filter(Boolean);
}
