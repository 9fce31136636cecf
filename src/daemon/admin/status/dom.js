// Brings the document in line with a description of it, and changes only what differs.
// Every name, reason and message comes from outside, and enters the page only as a text node.

const byId = id => document.getElementById(id);

/** Describes an element. A child is a description, a string, an array of children, or false for
 * nothing. An item of a list has the attribute `key`, by which it keeps its element when it moves.
 * An attribute that is a function handles an event. */
const html = (tag, attributes, ...children) => ({tag, attributes, children});
const svg = (tag, attributes, ...children) => ({tag, attributes, children, isSvg: true});

// What the reader is using during a redraw.
let selected = null;
let focused = null;
let isTextHeld = false;

const isSelected = node => selected !== null && selected.intersectsNode(node);

/** Whether a node that was put before `next` would become a part of the selection. */
function isInSelection(parent, next) {
  if (!isSelected(parent)) return false;
  const siblings = [...parent.childNodes];
  return selected.isPointInRange(parent, next ? siblings.indexOf(next) : siblings.length);
}

/** Lists children by their key, or else their position. A child that is left out still has a
 * position, so that the next one does not take over its node. */
function identify(children, path = "", found = new Map()) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) identify(child, `${path}${index}.`, found);
    else if (child) found.set(`${path}${child.tag} ${child.attributes?.key ?? index}`, child);
  });
  return found;
}

function create({tag, isSvg}) {
  if (!tag) return document.createTextNode("");
  return isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
}

function setAttributes(element, attributes) {
  const before = element.described ?? {};
  for (const name in before) if (!(name in attributes)) element.removeAttribute(name);
  for (const name in attributes) {
    const value = attributes[name];
    if (name === "key" || value === before[name]) continue;
    if (typeof value === "function") element[name] = value;
    else element.setAttribute(name, value);
  }
  element.described = attributes;
}

function patch(node, wanted) {
  if (wanted.tag) {
    setAttributes(node, wanted.attributes);
    update(node, ...wanted.children);
    const {value} = wanted.attributes;
    if (wanted.tag === "select" && node.value !== value) node.value = value;
  } else if (node.data !== wanted) {
    if (isSelected(node)) isTextHeld = true;
    else node.data = wanted;
  }
}

/** Gives an element these children. Selected text stays as it is until it is no longer selected. */
function update(parent, ...children) {
  const wanted = identify(children);
  const nodes = parent.nodesByKey ??= new Map();
  for (const [key, node] of nodes) {
    if (wanted.has(key)) continue;
    if (isSelected(node)) {
      isTextHeld = true;
    } else {
      node.remove();
      nodes.delete(key);
    }
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = nodes.get(key) ?? create(child);
    patch(node, child);
    // A node that moves loses the focus and the selection, so the others move around it.
    if (node === next || node.contains(focused) || isSelected(node)) next = node.nextSibling;
    else if (isInSelection(parent, next)) isTextHeld = true;
    else nodes.set(key, parent.insertBefore(node, next));
  }
}

/** The rows and headings that are in the window, each with its distance from the top. */
function landmarks() {
  if (scrollY === 0) return [];
  return [...document.querySelectorAll("main :is(h2, h3, tr, li)")]
    .map(element => [element, element.getBoundingClientRect().top])
    .filter(([, top]) => top > 0 && top < innerHeight);
}

/** Runs `draw`, and then scrolls so that most of what was in the window is where it was. A
 * browser's own scroll anchoring follows a single row, even when that row moves far away. */
function redraw(draw) {
  const selection = getSelection();
  selected = selection.isCollapsed ? null : selection.getRangeAt(0);
  focused = document.activeElement;
  isTextHeld = false;
  const before = landmarks();
  draw();
  selected = null;
  byId("held").hidden = !isTextHeld;
  const shifts = before.filter(([element]) => element.isConnected)
    .map(([element, top]) => element.getBoundingClientRect().top - top).sort((a, b) => a - b);
  const median = shifts[shifts.length >> 1];
  if (Math.abs(median) >= 1) scrollBy(0, median);
}
