// One small chart per column: the rows drawn and, behind them, rows drawn without conditions.
import { element, text } from "./dom.js";

const BINS = 24;
const CATEGORIES = 6;

const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.095 ? 1 : 0)}%`;

/** The chart of a column of /schema, or null for one that has no distribution to show, such as a key. */
export function histogram(column, rows, baseline) {
  const series = [rows, baseline].map((each) => each.map((row) => row[column.name]));
  const chart = column.categories?.length ? bars(series) : column.min != null ? bins(column, series) : null;
  if (!chart) return null;
  const empty = series[0].filter((value) => value === null).length / rows.length;
  const name = element("b", { title: column.name }, column.name);
  return element("figure", {}, element("figcaption", {}, name, empty ? `${percent(empty)} empty` : ""), ...chart);
}

/** The share of `values` that has each key. */
function shares(values, key) {
  const found = new Map();
  for (const value of values) {
    if (value !== null) found.set(key(value), (found.get(key(value)) ?? 0) + 1 / values.length);
  }
  return found;
}

/** The two marks of one bin or category, sized along `side`. */
function marks([drawn, baseline], key, side) {
  const most = Math.max(...drawn.values(), ...baseline.values());
  return Object.entries({ baseline, drawn }).map(([className, each]) => {
    const mark = element("i", { className, hidden: !each.has(key) });
    mark.style[side] = `${(100 * each.get(key)) / most}%`;
    return mark;
  });
}

function bars(series) {
  const both = series.map((values) => shares(values, text));
  const ranked = both.flatMap((each) => [...each.keys()].sort((a, b) => each.get(b) - each.get(a)));
  const names = [...new Set(ranked)];
  const lines = names.slice(0, CATEGORIES).flatMap((name) => [
    element("span", { title: name }, name),
    element("div", {}, ...marks(both, name, "width")),
    element("small", {}, percent(both[0].get(name) ?? 0)),
  ]);
  const more = names.length > CATEGORIES ? `and ${names.length - CATEGORIES} more` : "";
  return [element("div", { className: "bars" }, ...lines), element("small", {}, more)];
}

function bins(column, series) {
  const place = /^(date|timestamp)/.test(column.type) ? Date.parse : Number;
  const sorted = series.flat().filter((value) => value !== null && Number.isFinite(place(value)));
  sorted.sort((a, b) => place(a) - place(b));
  if (!sorted.length) return null;
  const ends = [sorted[0], sorted.at(-1)];
  const [low, high] = ends.map((end) => place(end));
  // Whole numbers get bins of a whole width, or some bins would hold more values than others.
  const whole = sorted.every((value) => Number.isInteger(place(value)));
  const width = whole ? Math.ceil((high - low + 1) / BINS) : (high - low) / BINS || 1;
  const bin = (value) => Math.min(BINS - 1, Math.floor((place(value) - low) / width));
  const both = series.map((values) => shares(values, bin));
  const columns = Array.from({ length: bin(ends[1]) + 1 }, (_, i) =>
    element("div", { title: percent(both[0].get(i) ?? 0) }, ...marks(both, i, "height")),
  );
  const axis = element("div", { className: "axis" }, ...ends.map((end) => element("small", {}, tick(end))));
  return [element("div", { className: "bins" }, ...columns), axis];
}

function tick(value) {
  if (typeof value === "number" && !Number.isInteger(value)) return text(Number(value.toPrecision(5)));
  return text(value).replace(/^(\d{4}-\d\d-\d\d)[T ].*/, "$1");
}
