// Making elements, and bringing a part of the page up to date without disturbing its reader.

import { local } from "./time.js";

export function element(tag, properties = {}, ...children) {
  const { dataset, style, ...rest } = properties;
  const made = Object.assign(document.createElement(tag), rest);
  Object.assign(made.dataset, dataset);
  for (const [name, value] of Object.entries(style ?? {})) made.style.setProperty(name, value);
  made.append(...children);
  return made;
}

/** Put times in the reader's zone, and give each cell its column's title, which a phone shows beside it. */
export function prepare(within) {
  for (const time of within.querySelectorAll("time")) time.textContent = local(Date.parse(time.dateTime));
  for (const input of within.querySelectorAll("input[data-time]")) {
    // The field shows a time that a link gave in milliseconds as a date. Unless it is edited, it is sent as it came.
    if (/^\d{13}$/.test(input.defaultValue)) [input.dataset.exact, input.defaultValue] = [input.defaultValue, local(Number(input.defaultValue))];
  }
  for (const cell of within.querySelectorAll("td:not([colspan])")) {
    cell.dataset.title = cell.closest("table").tHead?.rows[0].cells[cell.cellIndex]?.textContent.trim() ?? "";
  }
  return within;
}

const keyOf = (node) => node.id || node.dataset?.key;

/** Make the children of `old` like `children`. What has not changed stays, with its focus, selection and scroll. */
export function morph(old, children) {
  const wanted = new Set(children.map(keyOf)), keyed = new Map();
  for (const child of [...old.children].filter(keyOf)) {
    if (wanted.has(keyOf(child)) && !keyed.has(keyOf(child))) keyed.set(keyOf(child), child);
    else child.remove();
  }
  let place = old.firstChild;
  const drop = () => ([place] = [place.nextSibling, place.remove()]);
  for (const child of children) {
    const twin = keyOf(child) ? keyed.get(keyOf(child)) : place && !keyOf(place) && place.nodeName === child.nodeName && place;
    keyed.delete(keyOf(child));
    while (twin && place !== twin && !keyOf(place)) drop();
    if (twin === place && twin) place = place.nextSibling;
    else old.insertBefore(twin || child, place);
    if (twin) update(twin, child);
  }
  while (place) drop();
}

function update(old, next) {
  if (!old.attributes) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  // A script has drawn the inside of such an element, and takes its news from the data attributes.
  if ("drawn" in next.dataset) return void Object.assign(old.dataset, next.dataset);
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = next.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morph(old, [...next.childNodes]);
}
