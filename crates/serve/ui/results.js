// Draws replies. Every string enters the page as a text node, so none can become markup.

import { ApiError } from "./api.js";

/**
 * @typedef {object} View
 * @property {Node} summary The result in a few words, which a screen reader announces.
 * @property {Node[]} details
 */

/** @typedef {{start: number, end: number}} Span The end is exclusive. */
/** @typedef {Span & {answer: string, score: number}} Answer Offsets are code points. */
/** @typedef {Span & {entity_group: string, score: number}} Entity Offsets are code points. */
/** @typedef {{id: number, text: string, special: boolean, start: number | null, stop: number | null}} Token */

/** Entities' colours, as hues that are far apart. */
const HUES = [172, 40, 262, 205, 345, 95, 15, 305];
/** Rows beyond these are folded away. */
const OPEN_ROWS = 10;
const SHOWN_NUMBERS = 8;
/** A browser lays out many more than this too slowly. */
const SHOWN_TOKENS = 2000;

export const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/**
 * @param {"error" | "warning"} level
 * @param {string} title
 * @param {string} message
 * @returns {HTMLElement}
 */
export function notice(level, title, message) {
  return element("div", { class: `notice ${level}` }, element("strong", {}, title), element("p", {}, message));
}

/**
 * @param {number} truncated
 * @returns {Node[]}
 */
export function truncationNotice(truncated) {
  if (!truncated) return [];
  const title = `${count(truncated, "input was", "inputs were")} truncated`;
  return [notice("warning", title, "The model read only as much as fits its sequence length.")];
}

/**
 * @param {unknown} error
 * @returns {HTMLElement}
 */
export function failure(error) {
  if (error instanceof ApiError) return notice("error", error.title, error.message);
  console.error(error);
  return notice("error", "The page could not show the reply", String(error));
}

/**
 * @param {number} number
 * @param {string} singular
 * @param {string} [plural]
 * @returns {string}
 */
export function count(number, singular, plural = `${singular}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? singular : plural}`;
}

/**
 * @param {Answer[]} candidates Best first. An empty one stands for "no answer".
 * @param {string} passage
 * @returns {View}
 */
export function answers(candidates, passage) {
  const characters = byCodePoint(passage);
  const shown = element("p", { class: "passage", dir: "auto", tabindex: "0" });
  const buttons = candidates.map((candidate) => {
    const button = element("button", { type: "button", class: "candidate" }, quoted(candidate.answer || "No answer"));
    button.addEventListener("click", () => show(candidate));
    return button;
  });

  /** @param {Answer | undefined} chosen */
  function show(chosen) {
    const spans = chosen?.answer ? [chosen] : [];
    shown.replaceChildren(highlight(characters, spans, (text) => element("mark", {}, text)));
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", String(candidates[index] === chosen)));
    // The passage has no layout until the caller has put it in the page.
    requestAnimationFrame(() => {
      const mark = shown.querySelector("mark");
      if (mark) shown.scrollTop = mark.offsetTop - shown.clientHeight / 2;
    });
  }

  const best = candidates.at(0);
  show(best);
  const rows = candidates.map(({ score }, index) => bar(buttons[index], score, percent(score)));
  return {
    summary: headline(best?.answer || "No answer", best ? `score ${percent(best.score)}` : ""),
    details: [shown, ...(rows.length > 1 ? [element("h3", {}, "Candidates"), bars(rows)] : [])],
  };
}

/**
 * @param {Entity[]} found In the order of the text.
 * @param {string} text
 * @param {string[]} tags The head's labels, which give a kind of entity the same colour in every reply.
 * @returns {View}
 */
export function entities(found, text, tags) {
  const named = [...tags.filter((tag) => tag !== "O"), ...found.map((entity) => entity.entity_group)];
  const kindOf = (/** @type {string} */ tag) => tag.replace(/^[BIESLU]-/, "");
  const kinds = [...new Set(named.map(kindOf))];
  const characters = byCodePoint(text);

  /**
   * @param {string} words
   * @param {Entity} entity
   */
  function tagged(words, entity) {
    const label = element("bdi", { class: "tag" }, entity.entity_group);
    // With a direction of its own, the mark keeps its label beside its words in text of both directions.
    const mark = element("mark", { class: "entity", dir: "auto" }, element("span", {}, words), label);
    mark.style.setProperty("--hue", String(HUES[kinds.indexOf(kindOf(entity.entity_group)) % HUES.length]));
    return mark;
  }

  const rows = found.map((entity) => {
    const name = element("span", {}, tagged(characters(entity.start, entity.end), entity));
    return bar(name, entity.score, percent(entity.score));
  });
  return {
    summary: headline(found.length ? count(found.length, "entity", "entities") : "No entities"),
    details: [
      element("p", { class: "passage", dir: "auto", tabindex: "0" }, highlight(characters, found, tagged)),
      ...(rows.length ? [element("h3", {}, "Scores"), bars(rows)] : []),
    ],
  };
}

/**
 * @param {{label: string, score: number}[]} ranked Best first.
 * @returns {View}
 */
export function labels(ranked) {
  return {
    summary: headline(ranked[0].label, percent(ranked[0].score)),
    details: [bars(ranked.map(({ label, score }) => bar(quoted(label), score, percent(score))))],
  };
}

/**
 * @param {number} value It has no fixed range, so it gets no bar.
 * @returns {View}
 */
export function score(value) {
  return { summary: headline(decimal(value), "score"), details: [] };
}

/**
 * @param {{index: number, score: number}[]} ranked Best first.
 * @param {string[]} texts In the order of the request.
 * @param {string} noun What a text is called.
 * @returns {View}
 */
export function ranking(ranked, texts, noun) {
  const rows = ranked.map(({ index, score }) => {
    const place = element("span", { class: "place" }, `${noun} ${index + 1}`);
    return bar(
      element("div", {}, place, element("p", { class: "text", dir: "auto" }, texts[index])),
      score,
      decimal(score),
    );
  });
  return { summary: headline(`${noun} ${ranked[0].index + 1}`, "is the best match"), details: [bars(rows)] };
}

/**
 * @param {{token_str: string, score: number}[][]} gaps The candidates for each mask, best first.
 * @param {string[]} parts The text around the masks.
 * @returns {View}
 */
export function masks(gaps, parts) {
  const best = gaps.map(([first]) => first.token_str.trim());
  const filled = parts.flatMap((part, index) => (index ? [element("mark", {}, best[index - 1] ?? "…"), part] : [part]));
  const lists = gaps.flatMap((candidates, index) => [
    element("h3", {}, gaps.length > 1 ? `Candidates for gap ${index + 1}` : "Candidates"),
    bars(candidates.map(({ token_str, score }) => bar(quoted(token_str), score, percent(score)))),
  ]);
  return {
    summary: headline(best.join(", "), gaps.length > 1 ? "" : percent(gaps[0][0].score)),
    details: [element("p", { class: "passage", dir: "auto", tabindex: "0" }, ...filled), ...lists],
  };
}

/**
 * @param {number[]} vector
 * @returns {View}
 */
export function embedding(vector) {
  const first = vector.slice(0, SHOWN_NUMBERS).map((value) => element("li", {}, decimal(value)));
  return {
    summary: headline(count(vector.length, "dimension")),
    details: [
      plot(vector),
      element("h3", {}, `The first ${first.length}`),
      element("ol", { class: "numbers" }, ...first),
    ],
  };
}

/**
 * @param {Token[]} all Offsets are UTF-8 bytes.
 * @param {string} text
 * @returns {View}
 */
export function tokens(all, text) {
  const shown = all.slice(0, SHOWN_TOKENS);
  const chips = shown.map(({ id, text, special }) =>
    element("li", special ? { class: "special" } : {}, quoted(text), element("span", { class: "id" }, String(id))),
  );
  const title = shown.length < all.length ? `Ids of the first ${count(shown.length, "token")}` : "Ids";
  /** @type {Node[]} */
  const details = [element("h3", {}, title), element("ol", { class: "tokens", tabindex: "0" }, ...chips)];

  const bytes = byByte(text);
  const spans = shown.flatMap(({ text, start, stop }) =>
    start === null || stop === null ? [] : [{ text, start, end: stop }],
  );
  // If the server adds a prompt, the offsets are into a text that the page does not have.
  if (spans.every((span) => bytes(span.start, span.end) === span.text)) {
    const pieces = highlight(bytes, spans, (piece) => element("mark", { class: "piece" }, piece));
    details.unshift(element("p", { class: "passage", dir: "auto", tabindex: "0" }, pieces));
  }
  const special = all.filter((token) => token.special).length;
  return { summary: headline(count(all.length, "token"), special ? `${special} of them special` : ""), details };
}

/** @typedef {(start: number, end?: number) => string} Slicer Cuts a text in the server's unit, not in UTF-16. */

/**
 * @param {string} text
 * @returns {Slicer}
 */
export function byCodePoint(text) {
  const points = Array.from(text);
  return (start, end) => points.slice(start, end).join("");
}

/**
 * @param {string} text
 * @returns {Slicer}
 */
function byByte(text) {
  const bytes = new TextEncoder().encode(text);
  // The option's name misleads: it keeps a leading U+FEFF.
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  return (start, end) => decoder.decode(bytes.subarray(start, end));
}

/**
 * The whole text, with each span marked. Tokens can share a character, which then goes to the first.
 * @template {Span} Marked
 * @param {Slicer} slice
 * @param {Marked[]} spans In the order of the text.
 * @param {(text: string, span: Marked) => Node} mark
 * @returns {DocumentFragment}
 */
export function highlight(slice, spans, mark) {
  const fragment = new DocumentFragment();
  let done = 0;
  for (const span of spans) {
    const start = Math.max(span.start, done);
    if (span.end <= start) continue;
    fragment.append(slice(done, start), mark(slice(start, span.end), span));
    done = span.end;
  }
  fragment.append(slice(done));
  return fragment;
}

/**
 * @param {string} text
 * @param {string} [remark]
 * @returns {HTMLElement}
 */
export function headline(text, remark = "") {
  return element("p", { class: "headline" }, quoted(text), " ", element("span", { class: "remark" }, remark));
}

/**
 * @param {string} text A user's or a model's, whose direction must not affect what is around it.
 * @returns {HTMLElement}
 */
export function quoted(text) {
  return element("bdi", { class: "text" }, text);
}

/**
 * @param {Node} name
 * @param {number} share Of the full width.
 * @param {string} value
 * @returns {HTMLElement}
 */
export function bar(name, share, value) {
  const fill = element("span", { class: "fill" });
  fill.style.width = `${100 * Math.min(Math.max(share, 0), 1)}%`;
  return element("li", {}, name, element("span", { class: "value" }, value), element("span", { class: "track" }, fill));
}

/**
 * @param {HTMLElement[]} rows
 * @returns {HTMLElement}
 */
export function bars(rows) {
  const open = element("ol", { class: "bars" }, ...rows.slice(0, OPEN_ROWS));
  if (rows.length <= OPEN_ROWS) return open;
  const rest = element("ol", { class: "bars", start: String(OPEN_ROWS + 1) }, ...rows.slice(OPEN_ROWS));
  return element(
    "div",
    {},
    open,
    element("details", {}, element("summary", {}, `${rows.length - OPEN_ROWS} more`), rest),
  );
}

/**
 * @param {number[]} vector
 * @returns {SVGElement} A thin bar for each number, up or down from the middle.
 */
function plot(vector) {
  const namespace = "http://www.w3.org/2000/svg";
  const largest = Math.max(...vector.map(Math.abs)) || 1;
  const path = document.createElementNS(namespace, "path");
  path.setAttribute("d", vector.map((value, index) => `M${index} 0v${(-value / largest).toFixed(3)}h.8V0z`).join(""));
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("class", "plot");
  svg.setAttribute("viewBox", `0 -1 ${vector.length} 2`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", "A bar chart of the vector's numbers");
  svg.append(path);
  return svg;
}

/**
 * @param {number} probability
 * @returns {string} Never rounded to a certainty.
 */
export function percent(probability) {
  if (probability > 0 && probability < 0.0005) return "<0.1%";
  if (probability < 1 && probability >= 0.9995) return ">99.9%";
  return `${(100 * probability).toFixed(1)}%`;
}

/**
 * @param {number} value
 * @returns {string} Tiny values keep their digits, since a reranker's scores often differ only there.
 */
function decimal(value) {
  return value !== 0 && Math.abs(value) < 0.0001 ? value.toExponential(1) : value.toFixed(4);
}
