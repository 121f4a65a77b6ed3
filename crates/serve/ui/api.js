// Requests to the server, their errors, and the same requests as curl commands.

/**
 * @typedef {object} Call
 * @property {string} path Relative to the server's root, and already percent-encoded.
 * @property {unknown} [body] Posted as JSON. Without it, the call is a GET.
 */

/**
 * @typedef {object} Reply
 * @property {any} body
 * @property {number} elapsedMs From sending the request to having read the reply.
 * @property {number | null} serverMs The part of that time that the server reports.
 * @property {number} truncated How many inputs were cut to the model's length.
 */

/** Linux refuses an argument of 128 KiB, and one UTF-16 unit takes at most four bytes once it is quoted. */
const LONGEST_ARGUMENT = 30_000;

/** The key lives only here: never in storage, a URL or a command. */
let key = "";

/** A call that failed, with a message for the user. */
export class ApiError extends Error {
  /**
   * @param {string} title
   * @param {string} message
   * @param {number | null} status Null if no reply came.
   */
  constructor(title, message, status) {
    super(message);
    this.title = title;
    this.status = status;
  }
}

/**
 * Sends this key with every later call.
 * @param {string} value
 * @returns {boolean} False if a header cannot hold it.
 */
export function setKey(value) {
  if (!/^[ -~]+$/.test(value)) return false;
  key = value;
  return true;
}

/** @returns {boolean} */
export function hasKey() {
  return key !== "";
}

/**
 * @param {Call} call
 * @param {AbortSignal} [signal]
 * @returns {Promise<Reply>} Rejects with an `ApiError`.
 */
export async function send(call, signal) {
  const headers = new Headers();
  if (key) headers.set("Authorization", `Bearer ${key}`);
  /** @type {RequestInit} */
  const options = { headers, signal, cache: "no-store" };
  if (call.body !== undefined) {
    headers.set("Content-Type", "application/json");
    options.method = "POST";
    options.body = JSON.stringify(call.body);
  }

  const start = performance.now();
  let response, text;
  try {
    response = await fetch(address(call), options);
    text = await response.text();
  } catch {
    throw new ApiError("The server did not answer", "Check that it is still running, then try again.", null);
  }
  const elapsedMs = performance.now() - start;

  const body = parse(text);
  if (!response.ok) {
    const message = typeof body?.error === "string" ? body.error : text.slice(0, 500) || response.statusText;
    throw new ApiError(`${failureTitle(response.status)} (${response.status})`, message, response.status);
  }
  if (body === undefined) throw new ApiError("The reply is not JSON", text.slice(0, 500), response.status);
  const serverMs = response.headers.get("x-total-time");
  return {
    body,
    elapsedMs,
    serverMs: serverMs === null ? null : Number(serverMs),
    truncated: Number(response.headers.get("x-truncated-inputs")),
  };
}

/**
 * The command that posts this call from a POSIX shell.
 * @param {Call} call
 * @returns {string}
 */
export function curlCommand(call) {
  // Control and direction characters are escaped, since a terminal would act on them or show another text.
  const json = JSON.stringify(call.body, null, 2).replace(
    /[\u007f-\u009f\u2028\u2029\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  const indented = json.replaceAll("\n", "\n  ");
  return [
    `curl ${quote(address(call))}`,
    ...(key ? ['-H "Authorization: Bearer $DIPTYCH_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    // No line of JSON can be the bare word that ends the here-document.
    indented.length > LONGEST_ARGUMENT ? `--data-binary @- <<'JSON'\n${json}\nJSON` : `-d ${quote(indented)}`,
  ].join(" \\\n  ");
}

/**
 * @param {Call} call
 * @returns {string}
 */
function address(call) {
  return new URL(call.path, location.origin + location.pathname).href;
}

/**
 * @param {string} word
 * @returns {string}
 */
function quote(word) {
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * @param {string} text
 * @returns {any} Undefined unless the text is JSON. A proxy in front of the server may answer with anything.
 */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * @param {number} status
 * @returns {string}
 */
function failureTitle(status) {
  if (status === 401) return "The server needs a key";
  if (status === 429) return "The server is busy";
  return status < 500 ? "The server refused the request" : "The server failed";
}
