// Starts the page, and connects the choice of model and job to the form, the request and the result.

import { ApiError, curlCommand, hasKey, send, setKey } from "./api.js";
import { jobsOf } from "./jobs.js";
import { byId, count, element, failure, truncationNotice } from "./results.js";
import { startSearch, submitSearch } from "./search.js";

/** @typedef {import("./jobs.js").Model} Model */
/** @typedef {import("./jobs.js").Job} Job */
/** @typedef {import("./jobs.js").Field} Field */

const modelSelect = /** @type {HTMLSelectElement} */ (byId("model"));
const keyInput = /** @type {HTMLInputElement} */ (byId("key"));

/** @type {Model[]} */
let models = [];
/** @type {Job} */
let job;
/**
 * The job that the user last picked, which a change of model keeps if it can.
 * @type {{kind?: string | null, head?: string | null}}
 */
let preferred = {};
/**
 * What the user has entered, by field name. Other fields show their job's example.
 * @type {Map<string, string>}
 */
const drafts = new Map();
/** Belongs to the newest request. Aborting it also lets the server drop the work. */
let newest = new AbortController();
/**
 * What a 401 interrupted.
 * @type {() => Promise<void>}
 */
let resume = start;

async function start() {
  try {
    const { body } = await send({ path: "models" });
    if (body.has_index) await startSearch(askedForKey);
    models = body.models;
  } catch (error) {
    if (askedForKey(error, start)) return;
    byId("start-failure").hidden = false;
    byId("start-error").replaceChildren(failure(error));
    byId("retry").focus();
    return;
  }
  const wasInterrupted = hasKey() || !byId("start-failure").hidden;
  byId("start-failure").hidden = true;
  byId("workbench").hidden = models.length === 0;
  modelSelect.replaceChildren(...models.map((model) => new Option(model.name, model.name)));
  followLink();
  // A link to a model's job leads past the search box.
  if (!byId("search").hidden && !(location.hash && models.length > 0)) byId("query").focus();
  else if (wasInterrupted) modelSelect.focus();
}

/** Shows the model and the job that the address names, if the server has them. */
function followLink() {
  if (models.length === 0) return;
  const link = new URLSearchParams(location.hash.slice(1));
  modelSelect.selectedIndex = Math.max(
    0,
    models.findIndex((model) => model.name === link.get("model")),
  );
  preferred = { kind: link.get("task"), head: link.get("head") };
  showModel();
}

/** Makes the address a link to this model and job. Users' text never goes there. */
function updateLink() {
  const link = new URLSearchParams({ model: modelSelect.value, task: job.kind });
  if (job.head !== undefined) link.set("head", job.head);
  history.replaceState(null, "", `#${link}`);
}

function showModel() {
  const model = models[modelSelect.selectedIndex];
  const jobs = jobsOf(model);
  const alike = jobs.filter(({ kind }) => kind === preferred.kind);
  const chosen = alike.find(({ head }) => head === preferred.head) ?? alike.at(0) ?? jobs[0];
  byId("jobs").replaceChildren(...jobs.map((each) => jobChoice(each, each === chosen, model.heads.length > 1)));
  showJob(chosen);
}

/**
 * @param {Job} offered
 * @param {boolean} checked
 * @param {boolean} namesHead
 * @returns {HTMLElement}
 */
function jobChoice(offered, checked, namesHead) {
  const radio = element("input", { type: "radio", name: "job" });
  radio.checked = checked;
  radio.addEventListener("change", () => {
    preferred = offered;
    showJob(offered);
    updateLink();
  });
  const head = namesHead && offered.head !== undefined ? [" ", element("bdi", {}, offered.head)] : [];
  return element("label", {}, radio, element("span", {}, offered.title, ...head));
}

/** @param {Job} chosen */
function showJob(chosen) {
  newest.abort();
  job = chosen;
  showFacts();
  byId("about").textContent = job.about;
  byId("fields").replaceChildren(...job.fields.map(drawField));
  showCommand();
  showResult([element("p", { class: "placeholder" }, "Run the model to see its result here.")]);
}

function showFacts() {
  const model = models[modelSelect.selectedIndex];
  const { max_input_length: length } = model.heads.find(({ name }) => name === job.head) ?? model;
  const facts = Object.entries({
    Engine: model.engine,
    Precision: model.precision,
    "Sequence length": length ? count(length, "token") : null,
    Dimensions: model.embeds && job.head === undefined ? model.dimensions : null,
  });
  byId("facts").replaceChildren(
    ...facts
      .filter(([, value]) => value !== null)
      .map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, String(value)))),
  );
}

/**
 * @param {Field} field
 * @returns {HTMLElement}
 */
function drawField(field) {
  const control = drawControl(field);
  control.id = `field-${field.name}`;
  control.addEventListener("input", () => {
    const isOff = control instanceof HTMLInputElement && field.control === "checkbox" && !control.checked;
    drafts.set(field.name, isOff ? "" : control.value);
    showCommand();
  });
  const label = element("label", { for: control.id }, field.label);
  const row = element("div", { class: `field ${field.control}-field` }, label, control);
  if (field.hint) {
    row.append(element("p", { class: "hint", id: `hint-${field.name}` }, field.hint));
    control.setAttribute("aria-describedby", `hint-${field.name}`);
  }
  return row;
}

/**
 * @param {Field} field
 * @returns {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement}
 */
function drawControl(field) {
  const value = valueOf(field);
  // Some browsers send what they spell-check to a service of their own.
  const typed = { dir: "auto", spellcheck: "false", autocomplete: "off" };
  switch (field.control) {
    case "line":
      return element("input", { ...typed, type: "text", value });
    case "text":
      return element("textarea", { ...typed, rows: String(field.rows) }, value);
    case "checkbox":
      return Object.assign(element("input", { type: "checkbox" }), { checked: value !== "" });
    case "choice": {
      const options = ["", ...(field.choices ?? [])].map((choice) => new Option(choice || "Default", choice));
      return Object.assign(element("select", {}, ...options), { value });
    }
  }
}

/**
 * @param {Field} field
 * @returns {string}
 */
function valueOf(field) {
  const draft = drafts.get(field.name);
  // A prompt that was chosen for one model may be unknown to the next.
  return draft === undefined || field.choices?.includes(draft) === false ? field.example : draft;
}

/** @returns {import("./jobs.js").Values} */
function currentValues() {
  return Object.fromEntries(job.fields.map((field) => [field.name, valueOf(field)]));
}

function showCommand() {
  byId("curl").textContent = curlCommand(job.request(currentValues()));
  byId("copied").textContent = "";
}

async function run() {
  newest.abort();
  newest = new AbortController();
  const { signal } = newest;
  const values = currentValues();
  byId("result").classList.add("running");
  byId("timing").textContent = "Running…";
  /** @type {import("./api.js").Reply | undefined} */
  let reply;
  try {
    reply = await send(job.request(values), signal);
    if (signal.aborted) return;
    const { summary, details } = job.draw(reply.body, values);
    showResult([summary, ...truncationNotice(reply.truncated)], details, reply);
  } catch (error) {
    if (signal.aborted) return;
    showResult([failure(error)], [], reply);
    if (askedForKey(error, runWithKey)) return;
  }
  // On a narrow screen the result is below the form.
  byId("summary").scrollIntoView({ block: "nearest" });
}

function runWithKey() {
  byId("run").focus();
  showCommand();
  return run();
}

/**
 * @param {Node[]} summary
 * @param {Node[]} [details]
 * @param {import("./api.js").Reply} [reply]
 */
function showResult(summary, details = [], reply = undefined) {
  byId("result").classList.remove("running");
  byId("summary").replaceChildren(...summary);
  byId("details").replaceChildren(...details);
  byId("reply").hidden = !reply;
  byId("json").textContent = reply ? JSON.stringify(reply.body, null, 2) : "";
  const onServer = reply && reply.serverMs !== null ? ` (${duration(reply.serverMs)} on the server)` : "";
  byId("timing").textContent = reply ? duration(reply.elapsedMs) + onServer : "";
}

/**
 * @param {number} milliseconds
 * @returns {string}
 */
function duration(milliseconds) {
  if (milliseconds < 1) return "<1 ms";
  return milliseconds < 1000 ? `${Math.round(milliseconds)} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
}

/**
 * Asks for a key if the error is a 401.
 * @param {unknown} error
 * @param {() => Promise<void>} interrupted Called once the user has given a key.
 * @returns {boolean} Whether it asked.
 */
function askedForKey(error, interrupted) {
  if (!(error instanceof ApiError) || error.status !== 401) return false;
  resume = interrupted;
  byId("start-failure").hidden = true;
  byId("key-form").hidden = false;
  byId("key-error").textContent = hasKey() ? "The server did not accept that key." : "";
  keyInput.focus();
  return true;
}

async function copyCommand() {
  let copied = true;
  try {
    await navigator.clipboard.writeText(byId("curl").textContent ?? "");
  } catch {
    // Over plain HTTP, only a page from loopback has the clipboard's API.
    getSelection()?.selectAllChildren(byId("curl"));
    copied = document.execCommand("copy");
  }
  byId("copied").textContent = copied ? "Copied" : "Press Ctrl+C to copy";
}

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (!setKey(keyInput.value.trim())) {
    byId("key-error").textContent = "A key has only printable ASCII characters.";
    return;
  }
  keyInput.value = "";
  byId("key-form").hidden = true;
  resume();
});
byId("retry").addEventListener("click", start);
modelSelect.addEventListener("change", () => {
  showModel();
  updateLink();
});
addEventListener("hashchange", followLink);
byId("input").addEventListener("submit", (event) => {
  event.preventDefault();
  run();
});
addEventListener("keydown", (event) => {
  const isShortcut = event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing;
  const hasForm = !byId("workbench").hidden || event.target === byId("query");
  if (!isShortcut || !hasForm || event.target === keyInput) return;
  event.preventDefault();
  if (event.repeat) return;
  if (event.target instanceof Node && byId("search").contains(event.target)) submitSearch();
  else run();
});
byId("example").addEventListener("click", () => {
  for (const { name } of job.fields) drafts.delete(name);
  showJob(job);
});
byId("copy").addEventListener("click", copyCommand);

start();
