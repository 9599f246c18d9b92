export const $ = (id) => document.getElementById(id);

/** A new element. Children that are strings become text nodes, which is how users' text always enters the page. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Show `message` in an element, or hide the element if there is none. */
export const say = (node, message) => Object.assign(node, { textContent: message, hidden: !message });

/** An error in the form, which `field` is the place to mend. */
export const mistake = (field, message) => Object.assign(new Error(message), { field });
