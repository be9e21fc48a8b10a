// Draw the timeline's axis, rows and overlay for a window of time.

import { element } from "./dom.js";
import { address } from "./shared.js";
import { local, ticks } from "./time.js";

const SIGNS = { cluster: "↻", queue: "◆", leak: "✕" };
const SVG = "http://www.w3.org/2000/svg";

const share = (view, at) => (100 * (at - view.since)) / (view.until - view.since);
const point = (view, at) => ({ left: `${share(view, at)}%` });

function stretch(view, since, until) {
  const [left, right] = [since, until].map((at) => Math.min(Math.max(share(view, at), -1), 101));
  return { left: `${left}%`, width: `${Math.max(right - left, 0)}%` };
}

export function axis(view, data, width) {
  const parts = ticks(view.since, view.until, width).map(([at, label]) => element("span", { className: "tick", style: point(view, at) }, label));
  if (data.marks_since) {
    parts.push(element("span", { className: "unmarked", style: stretch(view, view.since, data.marks_since) }, "Zoom in here for earlier marks"));
  }
  for (const { at, kind, entity, sentence } of data.marks) {
    const title = `${local(at)} ${kind === "cluster" ? "" : `${entity}: `}${sentence}`;
    const dataset = { key: `${entity} ${at}`, kind, at, entity };
    parts.push(element("button", { className: "mark", title, ariaLabel: title, dataset, style: point(view, at) }, SIGNS[kind]));
  }
  return parts;
}

const gap = (view, data, since, until, label) => element("div", { className: "gap", style: stretch(view, since, until ?? data.now) }, label);

export function overlay(view, data) {
  const parts = data.gaps.map(({ source, since, until }) => gap(view, data, since, until, source.startsWith("pruned") ? source.replace(":", " ") : "not read"));
  if (data.now < view.until) parts.push(element("div", { className: "future", style: stretch(view, data.now, view.until) }, "still to come"));
  for (const mark of data.marks) parts.push(element("div", { className: "rule", style: point(view, mark.at) }));
  if (view.to !== null) parts.push(element("div", { className: "range", style: stretch(view, Math.min(view.at, view.to), Math.max(view.at, view.to)) }));
  else if (view.at !== null) parts.push(element("div", { className: "cursor", style: point(view, view.at) }));
  return parts;
}

/** Each value holds from its time to the next. */
function shape(view, times, values, peak, name) {
  const svg = document.createElementNS(SVG, "svg"), path = document.createElementNS(SVG, "path");
  for (const [attribute, value] of Object.entries({ viewBox: "0 0 100 1", preserveAspectRatio: "none", class: name })) svg.setAttribute(attribute, value);
  const steps = times.map((at, index) => `H${share(view, at)}V${1 - (values[index] ?? 0) / peak}`);
  path.setAttribute("d", `M${share(view, times[0])},1${steps.join("")}V1Z`);
  svg.append(path);
  return svg;
}

function strip(view, { times, mb }) {
  const peak = Math.max(0, ...mb);
  const label = `up to ${peak < 1024 ? `${peak} MB` : `${(peak / 1024).toFixed(1)} GB`}`;
  return peak ? [shape(view, times, mb, peak, "level"), element("span", { className: "peak" }, label)] : [];
}

function density(view, { times, live, bad }) {
  const [peak, worst] = [Math.max(1, ...live), Math.max(1, ...bad)], failures = bad.reduce((sum, each) => sum + each);
  const label = `up to ${peak.toLocaleString("en")} in a step${failures ? `; in red, ${failures.toLocaleString("en")} that ended badly` : ""}`;
  return [shape(view, times, live, peak, "level"), shape(view, times, bad, 2 * worst, "bad"), element("span", { className: "peak" }, label)];
}

function bars(view, bar, lastRead) {
  const until = bar.until ?? Math.max(lastRead, bar.since);
  const state = bar.state ?? "unseen", [exactStart, exactEnd] = bar.exact;
  const classes = { bar: true, "exact-start": exactStart, "exact-end": exactEnd, "open-end": bar.until === null };
  const title = `${bar.state ?? "State not seen"}: ${local(bar.since)}${exactStart ? "" : "~"} to ${bar.until ? local(until) + (exactEnd ? "" : "~") : "the last read"}`;
  const className = Object.keys(classes).filter((name) => classes[name]).join(" ");
  const roomy = share(view, Math.min(until, view.until)) - share(view, Math.max(bar.since, view.since)) > 7;
  const parts = [element("div", { className, title, dataset: { state }, style: stretch(view, bar.since, until) }, roomy ? (bar.state ?? "") : "")];
  if (bar.ending) parts.push(element("span", { className: "ending", dataset: { state: bar.ending }, style: point(view, until) }, bar.ending.toLowerCase().replace("_", " ")));
  return parts;
}

// An attempt and a container are shown on their app's page.
function pageOf({ kind, id }) {
  if (kind === "queue") return `queues/${encodeURIComponent(id)}`;
  if (kind === "node") return `nodes/${encodeURIComponent(id.replace(/:-?\d+$/, ""))}`;
  return `apps/application${id.match(/_\d+_\d+/)[0]}`;
}

function label(view, item, filters) {
  if (item.kind === "more") {
    const more = item.following && element("button", { type: "button", tabIndex: -1, dataset: { parent: item.parent, following: item.following } }, item.label);
    const window = { since: Math.round(view.since), until: Math.round(view.until) };
    const list = item.list && element("a", { href: address(item.list.page, { ...filters[item.list.page], ...item.list.filters, ...window }) }, "list");
    return [more || item.label, list ?? ""];
  }
  if (item.kind === "group" || item.kind === "density") return [element("span", { title: item.label }, item.label)];
  const link = element("a", { href: address(pageOf(item)), tabIndex: -1, title: `${item.label}\n${item.id}` }, item.label);
  const title = `${item.troubled} of its containers ended badly`;
  return [link, item.troubled ? element("b", { className: "troubled", title, ariaLabel: title }, `✕ ${item.troubled}`) : ""];
}

/** `filters` are those of the view, as each kind of list takes them. */
export function row(view, data, item, filters) {
  const fold = element("span", { className: "fold", ariaHidden: "true" }, item.open === true ? "▾" : item.open === false ? "▸" : "");
  const note = item.earlier_bars ? `${item.earlier_bars} earlier states: zoom in` : (item.note ?? "");
  const name = element("div", { className: "name", style: { "--depth": item.depth } }, fold, ...label(view, item, filters), element("small", {}, note));
  const track = element(
    "div",
    { className: "track" },
    ...(item.strip ? strip(view, item.strip) : item.density ? density(view, item.density) : []),
    ...item.bars.flatMap((bar) => bars(view, bar, data.last_read)),
    ...(item.gaps ?? []).map(([since, until]) => gap(view, data, since, until, "")),
  );
  const aria = { role: "treeitem", ariaLevel: item.depth + 1, ariaSelected: item.id === view.row, ariaExpanded: item.open ?? null };
  return element("div", { className: "row", tabIndex: -1, dataset: { key: item.id, kind: item.kind }, ...aria }, name, track);
}
