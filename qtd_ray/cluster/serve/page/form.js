// The form, and the request that it stands for.
import { conditionEditor, isConditionable } from "./conditions.js";
import { $, mistake } from "./dom.js";
import { count } from "./values.js";

const USUAL_ROWS = 1000;
const LARGEST_SEED = 2n ** 64n - 1n;

const editors = () => [...$("conditions").children];

/** Make the form that of a model. `onChange` is called whenever the request may have changed. */
export function setUpForm({ columns, limits }, onChange) {
  let free;
  function offerColumns(focused) {
    const taken = editors().map((editor) => editor.column);
    free = columns.filter((column) => isConditionable(column) && !taken.includes(column.name));
    $("column").replaceChildren(new Option("Choose a column…"), ...free.map((column) => new Option(column.name)));
    focused?.focus();
    onChange();
  }
  // Choosing does not add, since a keyboard chooses every column that it passes.
  $("add").onclick = () => {
    const column = free[$("column").selectedIndex - 1];
    if (!column) return $("column").focus();
    const editor = conditionEditor(column, () => offerColumns($("column")));
    $("conditions").append(editor);
    offerColumns(editor.first);
  };
  $("column").onkeydown = (event) => {
    if (event.key !== "Enter" || !$("column").selectedIndex) return;
    event.preventDefault();
    $("add").click();
  };
  $("rows").value = Math.min(USUAL_ROWS, limits.rows);
  $("ask").oninput = onChange;
  offerColumns();
}

/** The body for /sample, without a seed if none is given. Throws if anything in the form would have to be ignored. */
export function formRequest({ limits }) {
  const given = editors().map((editor) => [editor.column, editor.condition()]);
  return {
    rows: wholeNumber($("rows"), "Rows", 1, limits.rows),
    seed: $("seed").value.trim() ? wholeNumber($("seed"), "The seed", 0, LARGEST_SEED) : undefined,
    sampler: $("sampler").value,
    given: given.length ? Object.fromEntries(given) : undefined,
  };
}

/** A field's number, as text if JavaScript would round it. */
function wholeNumber(field, name, least, most) {
  const digits = field.value.trim().replace(/[, ](?=\d{3}\b)/g, "");
  if (!/^\d+$/.test(digits) || BigInt(digits) < least || BigInt(digits) > most) {
    throw mistake(field, `${name} must be a whole number from ${least} to ${count(most)}.`);
  }
  return Number.isSafeInteger(Number(digits)) ? Number(digits) : digits;
}
