// One editor per condition. Values stay text, so the server parses them and no digit is lost.
import { element, text } from "./dom.js";

const FILTER_FROM = 12;

/** Whether the page can offer a condition on this column of /schema. */
export const isConditionable = (column) => Boolean(column.categories?.length) || column.min != null;

/** An editor. Its `condition()` is what goes into `given`, or undefined while nothing is chosen. */
export function conditionEditor(column, onRemove) {
  const control = column.categories?.length ? choice(column) : range(column);
  const remove = element("button", { type: "button", className: "remove", ariaLabel: `Remove ${column.name}` }, "×");
  const node = element("fieldset", {}, element("legend", {}, column.name), remove, ...control.nodes);
  remove.onclick = () => {
    node.remove();
    onRemove();
  };
  return Object.assign(node, { column: column.name, condition: control.condition });
}

function choice(column) {
  const values = column.nullable ? [...column.categories, null] : column.categories;
  const boxes = values.map(() => element("input", { type: "checkbox" }));
  const labels = values.map((value, i) => element("label", { className: "check" }, boxes[i], text(value)));
  const filter = element("input", { type: "search", placeholder: "Filter", hidden: values.length < FILTER_FROM });
  filter.oninput = () => {
    for (const label of labels) label.hidden = !label.textContent.toLowerCase().includes(filter.value.toLowerCase());
  };
  return {
    nodes: [filter, element("div", { className: "choices" }, ...labels)],
    condition() {
      const chosen = values.filter((_, i) => boxes[i].checked);
      return chosen.length > 1 ? chosen : chosen[0];
    },
  };
}

function range(column) {
  const [min, max] = [column.min, column.max].map((end) => element("input", { placeholder: text(end) }));
  const empty = element("input", { type: "checkbox" });
  empty.onchange = () => (min.disabled = max.disabled = empty.checked);
  return {
    nodes: [
      element("div", { className: "pair" }, element("label", {}, "From", min), element("label", {}, "To", max)),
      element("label", { className: "check", hidden: !column.nullable }, empty, text(null)),
    ],
    condition() {
      const [from, to] = [min.value.trim() || undefined, max.value.trim() || undefined];
      if (empty.checked) return null;
      return from === to ? from : { min: from, max: to };
    },
  };
}
