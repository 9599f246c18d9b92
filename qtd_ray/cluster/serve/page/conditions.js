// One editor per condition. Values stay text, so the server parses them and no digit is lost.
import { element, mistake } from "./dom.js";
import { label } from "./values.js";

const FILTER_FROM = 12;

/** Whether the page can offer a condition on this column. A key or a vector can only be asked to be empty. */
export const isConditionable = (column) => column.categories.length > 0 || column.min !== null || column.nullable;

/** An editor. Its `condition()` is what goes into `given`, and throws while nothing is chosen. */
export function conditionEditor(column, onRemove) {
  const control = column.min === null ? choice(column) : range(column);
  const remove = element("button", { type: "button", className: "remove", ariaLabel: `Remove ${column.name}` }, "×");
  const node = element("fieldset", {}, element("legend", {}, column.name), ...control.nodes, remove);
  remove.onclick = () => {
    node.remove();
    onRemove();
  };
  const first = node.querySelector("input:not([hidden])");
  function condition() {
    const chosen = control.condition();
    if (chosen === undefined) throw mistake(first, `${control.todo} for “${column.name}”, or remove that condition.`);
    return chosen;
  }
  return Object.assign(node, { column: column.name, first, condition });
}

const checkbox = (box, column, value) =>
  element("label", { className: value === null ? "check null" : "check" }, box, label(column, value));

function choice(column) {
  const values = column.nullable ? [...column.categories, null] : column.categories;
  const boxes = values.map(() => element("input", { type: "checkbox", checked: values.length === 1 }));
  const labels = values.map((value, i) => checkbox(boxes[i], column, value));
  const filter = element("input", { type: "search", ariaLabel: "Filter", placeholder: "Filter the list, then tick" });
  const none = element("small", { hidden: true }, "No value matches.");
  filter.hidden = values.length < FILTER_FROM;
  filter.oninput = () => {
    const matches = labels.map((each) => each.textContent.toLowerCase().includes(filter.value.trim().toLowerCase()));
    // What is ticked is part of the request, so it stays in sight.
    labels.forEach((each, i) => (each.hidden = !matches[i] && !boxes[i].checked));
    none.hidden = matches.includes(true);
  };
  return {
    nodes: [filter, element("div", { className: "choices" }, ...labels), none],
    todo: "Tick a value",
    condition() {
      const chosen = values.filter((_, i) => boxes[i].checked);
      return chosen.length > 1 ? chosen : chosen[0];
    },
  };
}

function range(column) {
  const example = (end) => column.write(end).split(" ")[0];
  const [min, max] = [column.min, column.max].map((end) => element("input", { placeholder: example(end) }));
  const empty = element("input", { type: "checkbox" });
  empty.onchange = () => (min.disabled = max.disabled = empty.checked);
  return {
    nodes: [
      element("div", { className: "pair" }, element("label", {}, "From", min), element("label", {}, "To", max)),
      ...(column.nullable ? [checkbox(empty, column, null)] : []),
    ],
    todo: "Fill in From or To",
    condition() {
      const [from, to] = [min.value.trim() || undefined, max.value.trim() || undefined];
      if (empty.checked) return null;
      // As the end of a range a date is its whole day, but as a value only its midnight.
      return from === to && !(from && column.isCalendar) ? from : { min: from, max: to };
    },
  };
}
