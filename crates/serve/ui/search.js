// The search box: asks the index a question or searches it, and draws the answer and the passages.
// A document's text, headings and name enter the page as text nodes, so none can become markup.

import { curlCommand, send } from "./api.js";
import * as draw from "./results.js";

/** @typedef {{source: string, line: number, id?: string, stale?: "changed" | "missing"}} Place */
/** @typedef {Place & {text: string, heading?: string}} Hit */
/** @typedef {{text: string, start: number, end: number}} Sentence The answer's offsets in `text`, in code points. */
/** @typedef {Hit & {probability: number, sentence: Sentence, also_in?: Place[]}} Span */
/** @typedef {{answer: Span | null, n_best: Span[], hits: Hit[]}} Prediction */

const { byId, count, element } = draw;

/** How many answers to ask for. */
const CANDIDATES = 5;
const STALE = { changed: "changed since it was indexed", missing: "removed since it was indexed" };

const queryInput = /** @type {HTMLInputElement} */ (byId("query"));

/** Belongs to the newest request. Aborting it also lets the server drop the work. */
let newest = new AbortController();
/** @type {(error: unknown, interrupted: () => Promise<void>) => boolean} */
let askedForKey;

/**
 * Shows the search box, with what the index holds.
 * @param {typeof askedForKey} askForKey Asks for a key if the error is a 401.
 */
export async function startSearch(askForKey) {
  askedForKey = askForKey;
  const { reader } = await showFacts();
  // Enter presses a form's first button, even a hidden one.
  if (!reader) document.getElementById("ask")?.remove();
  byId("find").classList.toggle("primary", !reader);
  byId("search-label").textContent = reader ? "Ask or search the documents" : "Search the documents";
  byId("purpose").textContent = "Search the documents on this server.";
  byId("search").hidden = false;
}

/** Does what Enter does in the search box. */
export function submitSearch() {
  byId("search-form").querySelector("button")?.click();
}

/** @returns {Promise<{reader: object | null}>} The reply of `GET /index`. */
async function showFacts() {
  const { body: index } = await send({ path: "index" });
  const facts = [`${count(index.passages, "passage")} in ${count(index.files, "file")}.`];
  if (index.reader?.can_abstain === false) facts.push("This reader always answers, even if the documents do not.");
  if (index.outdated) facts.push("The newest index cannot be served, so this is an earlier one.");
  byId("index-facts").textContent = facts.join(" ");
  return index;
}

/** @param {boolean} asks Whether it wants an answer, and not only passages. */
async function run(asks) {
  newest.abort();
  newest = new AbortController();
  const { signal } = newest;
  const call = asks
    ? { path: "ask", body: { question: queryInput.value, top_k: CANDIDATES, show_hits: true } }
    : { path: "search", body: { query: queryInput.value } };
  if (byId("found").hidden) show([element("p", { class: "placeholder" }, "Searching…")]);
  byId("found").classList.add("running");
  try {
    const { body, truncated } = await send(call, signal);
    if (signal.aborted) return;
    const { summary, details } = asks ? answer(body) : passages(body.hits);
    show([summary], [...details, ...draw.truncationNotice(truncated)]);
    byId("found-reply").hidden = false;
    byId("found-curl").textContent = curlCommand(call);
    byId("found-json").textContent = JSON.stringify(body, null, 2);
  } catch (error) {
    if (signal.aborted) return;
    show([draw.failure(error)]);
    askedForKey(error, () => run(asks));
    return;
  }
  // The index may have been updated. If this fails, the next search says why.
  showFacts().catch(() => {});
}

/**
 * @param {Node[]} summary
 * @param {Node[]} [details]
 */
function show(summary, details = []) {
  byId("found").hidden = false;
  byId("found").classList.remove("running");
  byId("found-summary").replaceChildren(...summary);
  byId("found-details").replaceChildren(...details);
  byId("found-reply").hidden = true;
}

/**
 * @param {Prediction} prediction
 * @returns {draw.View}
 */
function answer({ answer: best, n_best: candidates, hits }) {
  const read = hits.length ? [element("h3", {}, "Passages that were read"), hitList(hits)] : [];
  if (!best) {
    const reason = hits.length ? "in the passages that were found" : "since no passage matches";
    return { summary: draw.headline("No answer", reason), details: read };
  }
  const shown = element("div", { id: "answer" });
  const buttons = candidates.map((candidate, index) => {
    const button = element("button", { type: "button", class: "candidate" }, draw.quoted(candidate.text));
    button.addEventListener("click", () => choose(index));
    return button;
  });

  /** @param {number} chosen */
  function choose(chosen) {
    const { sentence, also_in: others = [] } = candidates[chosen];
    const marked = draw.highlight(draw.byCodePoint(sentence.text), [sentence], (text) => element("mark", {}, text));
    shown.replaceChildren(
      element("p", { class: "passage", dir: "auto", tabindex: "0" }, marked),
      source(candidates[chosen]),
      ...others.map((place) => source(place, "Also in ")),
    );
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", String(index === chosen)));
  }

  choose(0);
  const rows = candidates.map(({ probability }, index) =>
    draw.bar(buttons[index], probability, draw.percent(probability)),
  );
  const others = element("details", {}, element("summary", {}, count(rows.length, "candidate")), draw.bars(rows));
  return {
    summary: draw.headline(best.text, `probability ${draw.percent(best.probability)}`),
    details: [shown, ...(rows.length > 1 ? [others] : []), ...read],
  };
}

/**
 * @param {Hit[]} hits
 * @returns {draw.View}
 */
function passages(hits) {
  if (hits.length === 0) return { summary: draw.headline("No passage matches"), details: [] };
  return { summary: draw.headline(count(hits.length, "passage"), "best first"), details: [hitList(hits)] };
}

/**
 * @param {Hit[]} hits
 * @returns {HTMLElement}
 */
function hitList(hits) {
  const item = (/** @type {Hit} */ hit) =>
    element(
      "li",
      {},
      source(hit),
      ...(hit.heading ? [element("h4", { dir: "auto" }, hit.heading)] : []),
      element("p", { class: "excerpt", dir: "auto" }, hit.text),
    );
  return element("ol", { class: "hits" }, ...hits.map(item));
}

/**
 * @param {Place} place
 * @param {string} [lead]
 * @returns {HTMLElement} Its file and line, and a mark if the file is no longer as it was indexed.
 */
function source({ source: file, line, id, stale }, lead = "") {
  const record = id === undefined ? [] : [", id ", element("bdi", {}, id)];
  const mark = stale ? [" ", element("span", { class: "stale" }, STALE[stale])] : [];
  const name = element("bdi", { class: "file" }, file);
  return element("p", { class: "source" }, lead, name, `, line ${line}`, ...record, ...mark);
}

byId("search-form").addEventListener("submit", (event) => {
  event.preventDefault();
  run(event.submitter?.id === "ask");
});
