// Calls to the server, and their failures in plain words. Addresses are relative, so any path prefix works.
import { $ } from "./dom.js";

const UNREACHABLE =
  "The server cannot be reached. Check that it is running and that you are connected, then try again.";
const BROKEN_OFF = "The reply broke off before its end. Try again, or ask for fewer rows.";
const FOREIGN = "Something other than the model answered, such as a sign-in page. Reload this page.";
const BUSY = "The server is busy or restarting. Try again in a moment.";
const FAILURES = {
  429: BUSY,
  502: BUSY,
  503: BUSY,
  504: "The server took too long. Try again, or ask for fewer rows.",
};

export class KeyNeeded extends Error {}

export const hasKey = () => Boolean($("key").value);

const fail = (message) => () => Promise.reject(new Error(message));

/** The whole of a reply, as a blob. With a `body`, the call is a POST. */
export async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (hasKey()) headers.Authorization = `Bearer ${$("key").value}`;
  const options = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const reply = await fetch(path, options).catch(fail(UNREACHABLE));
  if (reply.status === 401) throw new KeyNeeded(hasKey() ? "That key is wrong." : "");
  if (!reply.ok) throw new Error(await reason(reply));
  if (reply.headers.get("Content-Type")?.startsWith("text/html")) throw new Error(FOREIGN);
  return reply.blob().catch(fail(BROKEN_OFF));
}

/** A reply's JSON. A number that JavaScript would round or respell is kept as text. */
export async function read(path, body) {
  const verbatim = (_, value, context) =>
    typeof value === "number" && context && context.source !== String(value) ? context.source : value;
  const content = await call(path, body);
  return content
    .text()
    .then((json) => JSON.parse(json, verbatim))
    .catch(fail(BROKEN_OFF));
}

/** The endpoint's own refusal as a sentence. What a proxy says instead is not written for people, and is left out. */
async function reason(reply) {
  const detail = await reply
    .json()
    .then((json) => json.detail)
    .catch(() => null);
  if ([403, 413, 422].includes(reply.status) && typeof detail === "string") {
    return detail.replace(/^./, (first) => first.toUpperCase()).replace(/(?<![.?])$/, ".");
  }
  return `${FAILURES[reply.status] ?? "The server could not answer."} (Error ${reply.status})`;
}

/** The shell command that asks for the same rows. */
export function command(request) {
  const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  const key = hasKey() ? ' -H "Authorization: Bearer $QTD_API_KEY"' : "";
  return `curl ${quoted(new URL("sample", location).href)}${key} --json ${quoted(JSON.stringify(request))}`;
}
