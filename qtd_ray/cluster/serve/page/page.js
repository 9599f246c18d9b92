// Asks the endpoint for rows and shows them. Addresses are relative, so the page works under any route prefix.
import { conditionEditor, isConditionable } from "./conditions.js";
import { element, text } from "./dom.js";
import { histogram } from "./histograms.js";

const CHARTED_ROWS = 20000;
const LISTED_ROWS = 100;

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");

let schema; // GET /schema
let baseline; // rows drawn without conditions, once they are needed
let shown; // the request on display; it always has a seed, so that a download repeats it

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if ($("key").value) headers.Authorization = `Bearer ${$("key").value}`;
  const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  if (reply.ok) return reply;
  if (reply.status === 401) $("unlock").hidden = false;
  if (reply.status === 401) throw new Error($("key").value ? "That key is wrong." : "This model needs an API key.");
  const isJson = reply.headers.get("Content-Type") === "application/json";
  throw new Error(isJson ? (await reply.json()).detail : await reply.text());
}

/** A reply's JSON. A number that JavaScript would round or respell is kept as text. */
async function read(path, body) {
  const verbatim = (_, value, context) =>
    typeof value === "number" && context && context.source !== String(value) ? context.source : value;
  return JSON.parse(await (await call(path, body)).text(), verbatim);
}

/** An event handler that runs `action` with the buttons disabled, and shows its error if it has one. */
const handler = (action) => async (event) => {
  event?.preventDefault();
  const setBusy = (busy) => {
    document.body.ariaBusy = busy;
    for (const button of document.querySelectorAll("button")) button.disabled = busy;
  };
  setBusy(true);
  $("error").hidden = true;
  try {
    await action();
  } catch (error) {
    Object.assign($("error"), { textContent: error.message, hidden: false });
  } finally {
    setBusy(false);
  }
};

async function start() {
  schema = await read("schema");
  $("model").textContent = `${schema.columns.length} columns, learned from ${count(schema.rows)} rows · model ${schema.model}`;
  $("rows").max = schema.limits.rows;
  $("rows").value = Math.min($("rows").value, schema.limits.rows);
  $("unlock").hidden = true;
  $("ask").hidden = false;
  offerColumns();
  await generate();
}

function offerColumns() {
  const taken = [...$("conditions").children].map((editor) => editor.column);
  const free = schema.columns.filter((column) => isConditionable(column) && !taken.includes(column.name));
  $("add").replaceChildren(new Option("Add a condition…"), ...free.map((column) => new Option(column.name)));
  $("add").onchange = () => {
    $("conditions").append(conditionEditor(free[$("add").selectedIndex - 1], offerColumns));
    offerColumns();
  };
}

async function generate() {
  const conditions = [...$("conditions").children].map((editor) => [editor.column, editor.condition()]);
  const given = conditions.filter(([, condition]) => condition !== undefined);
  const request = {
    rows: $("rows").valueAsNumber,
    seed: $("seed").value ? $("seed").valueAsNumber : Math.floor(Math.random() * 1e9),
    sampler: $("sampler").value,
    given: given.length ? Object.fromEntries(given) : undefined,
  };
  const { rows } = await read("sample", { ...request, rows: Math.min(request.rows, CHARTED_ROWS) });
  if (given.length) baseline ??= (await read("sample", { rows: Math.min(2000, schema.limits.rows) })).rows;
  shown = request;
  show(rows, given.length ? baseline : []);
}

function show(rows, behind) {
  const part = rows.length < shown.rows ? `, ${count(rows.length)} of them charted` : "";
  $("summary").textContent = `${count(shown.rows)} ${shown.rows === 1 ? "row" : "rows"}${part} · seed ${shown.seed}`;
  $("legend").hidden = !behind.length;
  $("histograms").replaceChildren(...schema.columns.map((column) => histogram(column, rows, behind)).filter(Boolean));
  showTable(rows);
  const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  const key = $("key").value ? ' -H "Authorization: Bearer $QTD_API_KEY"' : "";
  $("curl").textContent = `curl ${quoted(new URL("sample", location).href)}${key} --json ${quoted(JSON.stringify(shown))}`;
  $("result").hidden = false;
}

function showTable(rows) {
  const align = (column) => (/^(u?int|float|double|halffloat|decimal)/.test(column.type) ? "number" : "");
  const cell = (column, value) => element("td", { className: align(column) }, value === null ? "" : text(value));
  const line = (row) => element("tr", {}, ...schema.columns.map((column) => cell(column, row[column.name])));
  const head = schema.columns.map((column) => element("th", { className: align(column), title: column.type }, column.name));
  $("table").replaceChildren(
    element("caption", { hidden: rows.length <= LISTED_ROWS }, `The first ${LISTED_ROWS} rows`),
    element("thead", {}, element("tr", {}, ...head)),
    element("tbody", {}, ...rows.slice(0, LISTED_ROWS).map(line)),
  );
}

async function download(format) {
  const href = URL.createObjectURL(await (await call("sample", { ...shown, format })).blob());
  element("a", { href, download: `synthetic.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

$("unlock").onsubmit = handler(start);
$("ask").onsubmit = handler(generate);
for (const button of document.querySelectorAll("[data-format]")) {
  button.onclick = handler(() => download(button.dataset.format));
}
handler(start)();
