// What the buttons do: load the model's schema, draw the form's rows, and download them.
import { $, element, say } from "./dom.js";
import { KeyNeeded, call, read } from "./endpoint.js";
import { formRequest, setUpForm } from "./form.js";
import { showResult } from "./result.js";
import { count, typed } from "./values.js";

const CHARTED_ROWS = 2 ** 14;
const BASELINE_ROWS = 2000;

let schema; // GET /schema
let baseline; // rows drawn without conditions, once they are needed
let shown; // what is on display: the `form` as it was, and its `request`, whose seed lets a download repeat it

/** An event handler that runs `action`, unless one is under way, and shows its error if it has one. */
const handler = (action) => async (event) => {
  event?.preventDefault();
  if (document.body.ariaBusy === "true") return;
  setBusy(true);
  say($("error"), "");
  try {
    await action(event);
  } catch (error) {
    say($("error"), error.message);
    if (error instanceof KeyNeeded) $("unlock").hidden = false;
    (error instanceof KeyNeeded ? $("key") : error.field)?.focus();
  } finally {
    $("retry").hidden = Boolean(schema) || !$("unlock").hidden;
    setBusy(false);
  }
};

function setBusy(busy) {
  document.body.ariaBusy = busy;
  // A button that is really disabled loses the keyboard's focus.
  for (const button of document.querySelectorAll('button:not([type="button"])')) button.ariaDisabled = busy;
}

async function start(event) {
  $("loading").hidden = true;
  const about = await read("schema");
  if (!schema) {
    schema = { ...about, columns: about.columns.map(typed) };
    $("model").textContent =
      `${schema.columns.length} columns, learned from ${count(schema.rows)} rows · model ${schema.model}`;
    setUpForm(schema, markStale);
  }
  $("unlock").hidden = $("retry").hidden = true;
  $("ask").hidden = false;
  if (event) $("generate").focus();
  await generate();
}

async function generate() {
  const form = formRequest(schema);
  const request = { ...form, seed: form.seed ?? Math.floor(Math.random() * 1e9) };
  // Whole blocks are the same rows in a longer reply, so these are the first rows of a download.
  const charted = Math.min(request.rows, Math.max(CHARTED_ROWS, schema.block_rows));
  const { rows } = await read("sample", { ...request, rows: charted });
  showResult(schema.columns, request, { rows, ...(request.given && (await comparison(request.given))) });
  shown = { form: JSON.stringify(form), request };
  markStale();
}

/** What rows without these conditions are like, and whether they hardly ever meet them all. */
async function comparison(given) {
  baseline ??= (await read("sample", { rows: Math.min(BASELINE_ROWS, schema.limits.rows), seed: 0 })).rows;
  const rare = Object.keys(given).length > 1 && (await read("prevalence", { given, seed: 0 })).rare;
  return { baseline, rare };
}

function isStale() {
  try {
    return JSON.stringify(formRequest(schema)) !== shown?.form;
  } catch {
    return true;
  }
}

function markStale() {
  $("stale").hidden = !isStale();
}

/** A file always has the form's rows, and the display is brought up to date with it. */
async function download(format) {
  if (isStale()) await generate();
  const href = URL.createObjectURL(await call("sample", { ...shown.request, format }));
  element("a", { href, download: `synthetic.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

$("unlock").onsubmit = $("retry").onclick = handler(start);
$("ask").onsubmit = handler(async () => {
  await generate();
  $("result").scrollIntoView();
});
for (const button of document.querySelectorAll("[data-format]")) {
  button.onclick = handler(() => download(button.dataset.format));
}
handler(start)();
