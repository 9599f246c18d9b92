/** A new element. Children that are strings become text nodes, which is how users' text always enters the page. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** A value as the page shows it. */
export function text(value) {
  if (value === null) return "(empty)";
  return Array.isArray(value) ? `[${value.join(", ")}]` : String(value);
}
