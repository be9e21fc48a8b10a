// The timeline's behaviour. The view is all in the address, and moves at once; the server then fills in the detail.

import { element, morph } from "./dom.js";
import * as lanes from "./lanes.js";
import { address, announce, ask, fragment, latest, parameter, remember } from "./shared.js";

const box = document.getElementById("timeline");
const [plot, axis, rows, overlay, side, busy] = [".plot", ".axis", ".rows", ".overlay", ".side", "[data-busy]"].map((name) => box.querySelector(name));
const scope = JSON.parse(box.dataset.scope), fields = box.querySelectorAll("[data-filter]");
const EARLIEST = 1e12, LATEST = 9e12, SHORTEST = 1000, GESTURE_MS = 700;
const ENTITIES = ".row:not([data-kind=more], [data-kind=density], [data-kind=group])";
const view = {};
let data = { rows: [], marks: [], gaps: [] }, parts = {}, movedAt = 0, toPanel = false;

const number = (name) => (/^\d+$/.test(parameter(name)) ? Number(parameter(name)) : null);
const isFiltered = () => [...fields].some((field) => parameter(field.dataset.filter));
const rounded = () => ({ since: Math.round(view.since), until: Math.round(view.until) });

/** The server works out a window that the address gives in words, or not at all. */
function readAddress() {
  const [since, until] = number("since") && number("until") ? [number("since"), number("until")] : [Number(box.dataset.since), Number(box.dataset.until)];
  if (Math.round(view.since) !== since || Math.round(view.until) !== until) Object.assign(view, { since, until });
  Object.assign(view, { at: number("at") ?? (parameter("at") && view.at), to: number("to"), row: parameter("row") });
}

function draw() {
  const filters = { apps: { search: parameter("filter"), user: parameter("user") }, containers: { ending: parameter("ending") } };
  const current = document.activeElement.closest(".row")?.dataset.key ?? view.row;
  const drawn = data.rows.map((item) => lanes.row(view, data, item, filters));
  const reachable = drawn.find((row) => row.dataset.key === current) ?? drawn[0];
  if (reachable) reachable.tabIndex = 0;
  const why = isFiltered() ? "Nothing in this time fits the filters. Clear them, or zoom out." : "Nothing was recorded in this time. Zoom out, or press Reset.";
  morph(rows, drawn.length || !data.now ? drawn : [element("p", { className: "empty" }, why)]);
  morph(axis, lanes.axis(view, data, axis.clientWidth));
  morph(overlay, lanes.overlay(view, data));
  for (const button of box.querySelectorAll("[data-by]")) button.ariaPressed = button.dataset.by === (parameter("by") ?? "queue");
  if (!scope.app) fields[0].placeholder = parameter("by") === "node" ? "Host, app or id" : "App name or id";
}

const load = latest(
  async (options) => {
    const asked = Object.fromEntries(["by", "user", "ending", "folds"].map((name) => [name, parameter(name)]));
    data = JSON.parse(await ask(address("lifetimes", { ...rounded(), ...asked, search: parameter("filter"), ...scope }), options));
    draw();
    busy.hidden = true;
    box.classList.remove("failed");
  },
  (message) => {
    Object.assign(busy, { textContent: `These rows are out of date. ${message}`, hidden: false });
    box.classList.add("failed");
  },
);

const loadPanel = latest(
  async (options) => {
    const asked = Object.fromEntries(["at", "to", "row", "asof", "failures"].map((name) => [name, parameter(name)]));
    morph(side, await fragment(address("panel", { ...asked, ...parts }), options));
    const { at } = side.firstElementChild.dataset;
    if (at && number("at") === null) goTo(Number(at)); // It was typed.
    showSide();
  },
  (message) => {
    side.replaceChildren(element("p", { className: "banner bad", role: "alert" }, message));
    showSide();
  },
);

function showSide() {
  box.classList.toggle("asked", Boolean(parameter("at") || parameter("row")));
  draw();
  if (toPanel) side.scrollIntoView({ behavior: "smooth" });
  toPanel = false;
}

function reload(delay = 0) {
  Object.assign(busy, { textContent: "Loading…", hidden: false });
  load(delay);
}

/** The moves of one drag, or of one turn of the wheel, are one step for Back. */
function show(since, until, inGesture = false) {
  if (until - since < SHORTEST || since < EARLIEST || until > LATEST) return;
  Object.assign(view, { since, until });
  remember({ ...rounded(), asof: parameter("paused") && parameter("asof") }, { push: !inGesture || performance.now() - movedAt > GESTURE_MS });
  movedAt = inGesture ? performance.now() : -GESTURE_MS;
  draw();
  reload(80);
  if (Object.keys(scope).length) announce("changed"); // The rest of such a page follows the window too.
}

function zoom(factor, about, inGesture) {
  about ??= view.at !== null && view.since <= view.at && view.at <= view.until ? view.at : (view.since + view.until) / 2;
  show(about - (about - view.since) * factor, about + (view.until - about) * factor, inGesture);
}

function point(at, to = null, row = view.row) {
  Object.assign(view, { at: at && Math.round(at), to: to && Math.round(to), row });
  remember({ at: view.at, to: view.to, row });
  parts = {};
  draw();
  loadPanel(60);
}

function goTo(at) {
  const half = (view.until - view.since) / 2;
  if (at < view.since || at > view.until) show(at - half, at + half);
  view.at = at;
  remember({ at });
}

/** How many leaves a row shows. 0 closes it. */
function fold(changes) {
  remember({ folds: JSON.stringify({ ...JSON.parse(parameter("folds") ?? "{}"), ...changes }) });
  reload();
}

const toggle = (row) => fold({ [row.dataset.key]: row.ariaExpanded === "true" ? 0 : 1 });
const showMore = ({ dataset }) => fold({ [dataset.parent]: Number(dataset.following) });
const timeAt = (x) => view.since + ((x - axis.getBoundingClientRect().left) / axis.clientWidth) * (view.until - view.since);
const entityOf = (target) => target.closest(ENTITIES)?.dataset.key ?? null;

plot.addEventListener("wheel", (event) => {
  const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
  if (!(event.ctrlKey || event.metaKey || sideways || axis.contains(event.target))) return; // Otherwise the page scrolls.
  event.preventDefault();
  const by = (event.deltaX / axis.clientWidth) * (view.until - view.since);
  if (sideways) show(view.since + by, view.until + by, true);
  else zoom(Math.exp(Math.max(-100, Math.min(event.deltaY, 100)) / 300), timeAt(event.clientX), true);
}, { passive: false });

plot.addEventListener("pointerdown", (down) => {
  if (down.button || !down.target.closest(".track, .axis") || down.target.closest(".mark")) return;
  const start = { ...view }, from = timeAt(down.clientX), row = entityOf(down.target);
  const selecting = down.shiftKey || axis.contains(down.target), span = start.until - start.since;
  const crowd = down.target.closest(".row[data-kind=density]");
  let moved = false;
  plot.setPointerCapture(down.pointerId);
  plot.onpointermove = ({ clientX }) => {
    movedAt = moved ? performance.now() : -GESTURE_MS;
    if (!(moved ||= Math.abs(clientX - down.clientX) > 4)) return;
    const by = ((down.clientX - clientX) / axis.clientWidth) * span;
    if (selecting) point(from, timeAt(clientX), null);
    else show(start.since + by, start.until + by, true);
  };
  // A click on a density zooms in there, where fewer rows compete.
  plot.onpointerup = () => {
    if (moved) return;
    if (crowd) return zoom(0.1, from);
    point(from, null, row);
    toPanel = matchMedia("(max-width: 1000px)").matches; // There the panel is below the rows, out of sight.
  };
  plot.onlostpointercapture = () => (plot.onpointermove = plot.onpointerup = null);
});

box.addEventListener("click", (event) => {
  const { target } = event, { by, minutes, zoom: factor, at, entity, following, part } = target.dataset;
  if (target.matches("[aria-expanded] .fold, [data-kind=group] .name, [data-kind=group] .name *")) toggle(target.closest(".row"));
  else if (following) showMore(target);
  else if (entity) point(Number(at), null, entity);
  else if (factor) zoom(Number(factor));
  else if (part) {
    event.preventDefault();
    parts = Object.fromEntries(new URL(target.href).searchParams);
    remember({ failures: parts.failures ?? null });
    loadPanel();
  } else if (by) {
    remember({ by: by === "node" ? by : null }, { push: true });
    reload();
  } else if (minutes && box.dataset.stale === "true") show(data.last_read - minutes * 60e3, data.last_read);
  else if (minutes || "reset" in target.dataset) {
    const cleared = minutes ? [] : ["at", "to", "row", "failures", "folds", "filter", "user", "ending"];
    const changes = { ...Object.fromEntries(cleared.map((name) => [name, null])), since: minutes ? `${minutes}m ago` : null, until: null, asof: null, paused: null };
    remember(changes, { push: true, state: { following: true } });
    fillFields();
    announce("changed");
  }
});

rows.addEventListener("keydown", (event) => {
  const row = event.target.closest(".row"), span = view.until - view.since, middle = view.since + span / 2;
  const step = (direction) => {
    const next = (event.shiftKey ? (view.to ?? view.at ?? middle) : (view.at ?? middle)) + (direction * span) / 50;
    if (event.shiftKey) point(view.at ?? middle, next, null);
    else point(next, null, entityOf(row));
  };
  const more = row?.querySelector("[data-following]");
  const action = {
    ArrowUp: () => row.previousSibling?.focus(),
    ArrowDown: () => row.nextSibling?.focus(),
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    Enter: () => (more ? showMore(more) : row.ariaExpanded ? toggle(row) : point(view.at, view.to, entityOf(row))),
    Escape: () => point(null, null, null),
    "+": () => zoom(0.5),
    "=": () => zoom(0.5),
    "-": () => zoom(2),
    "[": () => show(view.since - span / 4, view.until - span / 4),
    "]": () => show(view.since + span / 4, view.until + span / 4),
  }[event.key];
  if (action && event.target === row && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    action();
  }
});

function fillFields() {
  for (const field of fields) field.value = parameter(field.dataset.filter) ?? "";
}

for (const field of fields) {
  field.addEventListener("input", () => {
    remember({ [field.dataset.filter]: field.value.trim() });
    reload(200);
  });
}

box.querySelector("[data-instant]").addEventListener("submit", async (event) => {
  event.preventDefault();
  const input = event.target.elements.instant;
  try {
    const [{ dataset }] = await fragment(address("panel", { at: input.value }));
    if (!dataset.at) return;
    goTo(Number(dataset.at));
    point(view.at);
  } catch ({ message }) {
    input.setCustomValidity(message.replace(/^[^:]+: /, ""));
    input.reportValidity();
    input.addEventListener("input", () => input.setCustomValidity(""), { once: true });
  }
});

document.addEventListener("refresh", () => {
  if (plot.onpointermove) return;
  readAddress();
  for (const loading of [load, loadPanel]) if (!loading.busy) loading();
});
addEventListener("popstate", () => {
  fillFields();
  readAddress();
  reload();
  loadPanel();
});
addEventListener("resize", draw);
view.at = null;
fillFields();
readAddress();
load();
loadPanel();
