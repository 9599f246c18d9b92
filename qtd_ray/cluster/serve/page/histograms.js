// One small chart per column. Each has one or two series: the rows drawn and, behind them, rows without conditions.
import { binning } from "./bins.js";
import { element } from "./dom.js";
import { inOrder, label, percent } from "./values.js";

const SERIES = ["drawn", "baseline"];
const MOST_BARS = 6;

/** The chart of a column in each of `tables`, or null for one that has nothing to show, such as a key. */
export function histogram(column, tables) {
  const series = tables.map((rows) => rows.map(column.of));
  const hasAxis = column.min !== null && column.place;
  const chart = column.categories.length ? bars(column, series) : hasAxis ? bins(column, series) : [];
  const empty = series.map((values) => values.filter((value) => value === null).length / values.length);
  if (empty.some(Boolean)) chart.push(line("empty", empty.map(percent)));
  if (!chart.length) return null;
  return element("figure", {}, element("figcaption", { title: column.name }, column.name), ...chart);
}

/** For each series, the share of its values that has each key. */
function shares(series, key) {
  return series.map((values) => {
    const counts = new Map();
    for (const each of values.filter((value) => value !== null).map(key)) counts.set(each, (counts.get(each) ?? 0) + 1);
    return new Map([...counts].map(([each, rows]) => [each, rows / values.length]));
  });
}

/** A mark for each series, sized along `side`. The baseline comes first, to lie behind. */
function marks(sizes, most, side) {
  const nodes = sizes.map((size, i) => {
    const mark = element("i", { className: SERIES[i], hidden: !size });
    mark.style[side] = `${(100 * size) / most}%`;
    return mark;
  });
  return nodes.reverse();
}

/** A figure for each series, in its colour. */
const figures = (texts) => texts.map((text, i) => element("data", { className: SERIES[i] }, text));
const line = (name, texts) => element("p", { className: "line" }, element("span", {}, name), ...figures(texts));

function bars(column, series) {
  const found = shares(series, (value) => label(column, value));
  const ranked = [...new Set(found.flatMap((each) => [...each.keys()].sort((a, b) => each.get(b) - each.get(a))))];
  const shown = ranked.slice(0, ranked.length > MOST_BARS ? MOST_BARS - 1 : MOST_BARS);
  const others = ranked.slice(shown.length);
  if (column.isOrdered) {
    const order = column.categories.map((value) => label(column, value));
    shown.sort((a, b) => order.indexOf(a) - order.indexOf(b));
  }
  const total = (names) => found.map((each) => names.reduce((sum, name) => sum + (each.get(name) ?? 0), 0));
  const groups = shown.map((name) => ({ name, sizes: total([name]) }));
  if (others.length) groups.push({ name: `${others.length} others`, sizes: total(others), className: "null" });
  const most = Math.max(...groups.flatMap(({ sizes }) => sizes));
  const bar = ({ name, sizes, className = "" }) =>
    element(
      "p",
      {},
      element("span", { title: name, className }, name),
      element("b", {}, ...marks(sizes, most, "width")),
      ...figures(sizes.map(percent)),
    );
  return [element("div", { className: "bars" }, ...groups.map(bar))];
}

function medianLine(column, series) {
  const median = (values) => (values.length ? column.brief(values[values.length >> 1]) : "none");
  const medians = series.map((values) => median(inOrder(column, values)));
  return line("median", medians);
}

/** Under the bins stand the medians or, while one is pointed at, its values and shares. */
function bins(column, series) {
  const isFinite = (value) => value !== null && Number.isFinite(column.place(value));
  const sorted = inOrder(column, series.flat().filter(isFinite));
  if (!sorted.length) return [];
  const { count, bin } = binning(column, sorted);
  const found = shares(series, (value) => (isFinite(value) ? bin(value) : null));
  const sizes = Array.from({ length: count }, (_, i) => found.map((each) => each.get(i) ?? 0));
  const most = Math.max(...sizes.flat());
  const members = Map.groupBy(sorted, bin);
  const ends = (values) => [...new Set([values[0], values.at(-1)].map((value) => column.brief(value)))];

  const medians = medianLine(column, series);
  const readout = element("div", {}, medians);
  const columns = sizes.map((own, i) => {
    const told = members.has(i) ? line(ends(members.get(i)).join(" to "), own.map(percent)) : medians;
    return element("b", { onpointerover: () => readout.replaceChildren(told) }, ...marks(own, most, "height"));
  });
  return [
    element("div", { className: "bins", onmouseleave: () => readout.replaceChildren(medians) }, ...columns),
    element("div", { className: "axis" }, ...ends(sorted).map((end) => element("small", {}, end))),
    readout,
  ];
}
