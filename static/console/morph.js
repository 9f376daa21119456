// Makes a part of the page look like a fresh copy of it by changing only what differs, so that focus, scroll and
// selection stay. What a script or the visitor fills in is marked `data-keep`, and is left alone.
// So is a table while rows of it are ticked, lest they move to another page.
const KEPT = "[data-keep], [data-part], table:has(.pick :checked)";

export function morph(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
  } else if (!shown.matches(KEPT) && !shown.isEqualNode(fresh)) {
    morphAttributes(shown, fresh);
    morphChildren(shown, fresh);
  }
}

function morphAttributes(shown, fresh) {
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
}

export function morphChildren(shown, fresh) {
  // Children pair up by id, and those without one by kind, in order.
  const kindOf = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const unpaired = Map.groupBy(shown.childNodes, kindOf);
  const pairs = [...fresh.childNodes].map((child) => [unpaired.get(kindOf(child))?.shift(), child]);
  for (const left of [...unpaired.values()].flat()) left.remove();

  // Moving an element loses its focus and scroll, so the white space between elements moves instead.
  let previous = null;
  for (const [old, child] of pairs) {
    if (old) morph(old, child);
    const node = old ?? child;
    const inPlace = old instanceof Element && (!previous || previous.compareDocumentPosition(old) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (!inPlace && node !== (previous ? previous.nextSibling : shown.firstChild)) {
      previous ? previous.after(node) : shown.prepend(node);
    }
    previous = node;
  }
}
