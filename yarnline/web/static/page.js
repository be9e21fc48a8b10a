// The frame of every page: its cluster, zone and theme, and refreshing.
// Charts and the timeline listen for "refresh" (new data) and "restyle" (a new theme).
// They announce "changed" when they have changed the address or the store.

import { element, morph, prepare } from "./dom.js";
import { address, announce, ask, latest, parameter, parse, remember } from "./shared.js";
import { local, ownZone, setZone, zone } from "./time.js";

const REFRESH_MS = 5000, OVERDUE_MS = 7000;
const byId = (id) => document.getElementById(id);
const main = byId("main"), { cluster, still, windowed, zoned } = document.body.dataset;

// An address with "2h ago" in it also holds `asof`, so that a copy opens the same window. Only this tab moves it on.
const following = () => !parameter("paused") && (!parameter("asof") || history.state?.following);

function stamp() {
  const relative = ["since", "until", "at"].some((name) => /\D/.test(parameter(name) ?? "")) || ((windowed || byId("timeline")) && !parameter("until"));
  if (following()) remember({ asof: relative ? main.dataset.asof : null }, { state: { following: true } });
  byId("pause").ariaPressed = String(Boolean(parameter("paused")));
  byId("pause").textContent = parameter("paused") ? "Resume" : "Pause";
  byId("held").hidden = following() || !main.dataset.asof;
  const [asof, made] = [main.dataset.asof, main.dataset.made].map((at) => local(Number(at)));
  const paused = parameter("paused") ? `Paused. This page was made at ${made}. ` : "";
  byId("held").firstChild.textContent = paused + (paused && asof === made ? "" : `Its address holds its window as of ${asof}.`);
  document.body.classList.toggle("outdated", Boolean(parameter("paused")));
}

function complain(message) {
  byId("trouble").hidden = !message;
  byId("trouble").textContent = message && `${message} What you see is from ${local(Number(main.dataset.made))}.`;
  document.body.classList.toggle("outdated", Boolean(message || parameter("paused")));
}

function show(page) {
  for (const input of page.querySelectorAll("input[name=tz]")) input.value = zone;
  return page;
}

const refresh = latest(async (options) => {
  const url = new URL(location.href), overdue = setTimeout(complain, OVERDUE_MS, "yarnline does not answer.");
  if (following()) url.searchParams.delete("asof");
  const fresh = show(parse(await ask(url, options).finally(() => clearTimeout(overdue)))).getElementById("main");
  Object.assign(main.dataset, fresh.dataset);
  morph(main, [...fresh.childNodes]);
  stamp();
  complain(null);
  announce("refresh");
  loadScripts();
}, complain);

function loadScripts() {
  for (const [name, selector] of [["timeline", "#timeline"], ["charts", ".chart"], ["silences", "#silence"]]) {
    if (document.querySelector(selector)) import(`./${name}.js`);
  }
}

function follow() {
  remember({ paused: null, asof: null }, { state: { following: true } });
  refresh();
}

setZone(parameter("tz") ?? localStorage.getItem("zone") ?? ownZone);
const cutInAnotherZone = zoned && zone !== (parameter("tz") ?? "UTC");
remember({ tz: zone, ...(cluster && !parameter("cluster") && { cluster }) });
show(prepare(document));
if (cutInAnotherZone) {
  main.hidden = true;
  location.reload();
} else {
  if (parameter("asof") && following()) refresh(); // This is a reload, or a step back.
  stamp();
  loadScripts();
}

const zones = new Set(["UTC", ownZone, zone, ...Intl.supportedValuesOf("timeZone")]);
byId("zone").replaceChildren(...[...zones].map((name) => element("option", { selected: name === zone }, name)));
byId("zone").addEventListener("change", ({ target }) => {
  localStorage.setItem("zone", target.value);
  remember({ tz: target.value });
  location.reload(); // Links, typed times and periods all depend on it.
});

const page = document.documentElement;
if (localStorage.getItem("theme")) page.dataset.theme = localStorage.getItem("theme");
byId("theme").addEventListener("click", () => {
  const dark = page.dataset.theme ? page.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (page.dataset.theme = dark ? "light" : "dark"));
  announce("restyle");
});

// One app, queue or node is not in another cluster, so that leads to the list which has it.
byId("cluster")?.addEventListener("change", ({ target }) => {
  const list = new URL(document.querySelector("nav [aria-current]")?.href ?? address(""), location.href);
  const url = list.pathname === location.pathname ? new URL(location.href) : list;
  url.searchParams.delete("cursor");
  url.searchParams.set("cluster", target.value);
  location.assign(url);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, select")) {
    event.preventDefault();
    document.querySelector(".search input[name=q]").focus();
  }
});

// The next part of a list opens at that list, and not at the top of the page.
document.addEventListener("click", ({ target }) => {
  if (target.dataset.part) target.hash = target.closest("[id]").id;
});

document.addEventListener("formdata", ({ target, formData }) => {
  for (const input of target.querySelectorAll("input[data-exact]")) {
    if (input.value === input.defaultValue) formData.set(input.name, input.dataset.exact);
  }
  for (const [name, value] of [...formData]) if (!value.trim()) formData.delete(name);
});

byId("held").lastChild.addEventListener("click", follow);
byId("pause").hidden = Boolean(still);
byId("pause").addEventListener("click", () => {
  if (parameter("paused")) return follow();
  remember({ paused: "1", asof: main.dataset.asof }, { state: null });
  stamp();
});

const keepFresh = () => still || parameter("paused") || document.hidden || refresh.busy || refresh();
setInterval(keepFresh, REFRESH_MS);
document.addEventListener("visibilitychange", keepFresh);
document.addEventListener("changed", () => refresh(150));
addEventListener("popstate", () => refresh());
