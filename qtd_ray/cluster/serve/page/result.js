// The rows of a request, on display.
import { $, element, say } from "./dom.js";
import { command } from "./endpoint.js";
import { histogram } from "./histograms.js";
import { count } from "./values.js";

const LISTED_ROWS = 100;
const RARE =
  "These conditions seldom or never occur together. The rows meet them, but the model had few or no such " +
  "real rows to learn from, so their other columns are its guess.";

/** Show the first `rows` of a request; if it has conditions, beside a `baseline` and with a warning if they are `rare`. */
export function showResult(columns, request, { rows, baseline, rare }) {
  const part = rows.length < request.rows ? `, ${count(rows.length)} of them charted` : "";
  $("summary").textContent =
    `${count(request.rows)} ${request.rows === 1 ? "row" : "rows"}${part} · seed ${request.seed}`;
  say($("warning"), rare ? RARE : "");
  $("legend").hidden = !baseline;
  const tables = baseline ? [rows, baseline] : [rows];
  $("histograms").replaceChildren(...columns.map((column) => histogram(column, tables)).filter(Boolean));
  showTable(columns, rows);
  $("curl").textContent = command(request);
  $("result").hidden = false;
}

function showTable(columns, rows) {
  const cell = (tag, column, text) =>
    element(tag, { className: column.alignsRight ? "number" : "", title: text }, text);
  const written = (column, value) => (value === null ? "" : column.write(value));
  const line = (row) =>
    element("tr", {}, ...columns.map((column) => cell("td", column, written(column, column.of(row)))));
  $("table").replaceChildren(
    element("caption", { hidden: rows.length <= LISTED_ROWS }, `The first ${LISTED_ROWS} rows`),
    element("thead", {}, element("tr", {}, ...columns.map((column) => cell("th", column, column.name)))),
    element("tbody", {}, ...rows.slice(0, LISTED_ROWS).map(line)),
  );
}
