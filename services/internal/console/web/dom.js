// Every node is made here. A string only ever becomes a text node or the value
// of an attribute, so a name cannot turn into markup.
import { holdsStill } from "./steady.js";

const present = (child) => child != null && child !== false && child !== "";

// h makes an element. A tag may carry classes, as in "span.badge.bad".
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes ?? {})) {
    // A handler is a property, so that render can move it to a node that stays.
    if (key.startsWith("on")) element[key] = value;
    else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

// render makes parent hold children, and changes only what differs: a refresh
// must not take away the focus, a selection or a click in progress.
export function render(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  patchChildren(parent, h("div", null, children));
  if (key && document.activeElement.dataset.key !== key) {
    parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  }
}

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, i) => (old.childNodes[i] ? patch(old.childNodes[i], node) : old.append(node)));
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

// patchRows keeps each row in its place. One that has gone stays, with no figures, and new ones go last.
function patchRows(old, fresh) {
  const wanted = new Map([...(fresh.tBodies?.[0].rows ?? [])].map((row) => [row.dataset.row, row]));
  for (const row of old.tBodies[0].rows) {
    if (wanted.has(row.dataset.row)) {
      patch(row, wanted.get(row.dataset.row));
      wanted.delete(row.dataset.row);
    } else {
      row.className = "gone";
      for (const cell of row.querySelectorAll(".num")) cell.textContent = "–";
    }
  }
  old.tBodies[0].append(...wanted.values());
}

function patch(old, fresh) {
  if (holdsStill(old)) return patchRows(old, fresh);
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.textContent !== fresh.textContent) old.textContent = fresh.textContent;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = fresh.onclick;
  patchChildren(old, fresh);
}

export const href = (page, params) => `#/${page}?${new URLSearchParams(Object.entries(params).filter(([, value]) => value))}`;
export const badge = (tone, text) => h(`span.badge.${tone}`, null, text);
export const note = (...text) => h("p.note", null, text);
export const small = (...text) => h("small", null, text);
export const card = (id, title, ...body) => h("section.card", { id }, h("h2", null, title), body);
export const tile = (label, value, tone = "plain", ...rest) => h(`div.tile.${tone}`, null, h("span", null, label), h("strong", null, value), rest);

let toastTimer;
export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.textContent = ""), 6000 + 50 * text.length);
}

// name isolates a user's text, so that its writing direction stays its own.
export const name = (text) => h("bdi.name", null, text);

export const serviceLink = (service, rule = "") =>
  h("a", { href: href("service", { service, rule }), "data-key": `${service}\n${rule}` }, name(service));

// table takes columns of [title, cell, class]. On a narrow screen each cell shows its title.
// Rows that can be pressed need a key, by which they hold still.
export function table(rows, empty, columns, key) {
  if (!rows.length) return note(empty);
  return h("table", null,
    h("thead", null, h("tr", null, columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)))),
    h("tbody", null, rows.map((row) => h("tr", { class: row.stale && "stale", "data-row": key?.(row) },
      columns.map(([title, cell, kind]) => h("td", { class: kind, "data-title": title }, cell(row)))))));
}
