// What every script needs: the address as the view's state, and asking the server.

import { prepare } from "./dom.js";
import { zone } from "./time.js";

const PATIENCE_MS = 30e3;

export const root = document.documentElement.dataset.root;
export const parameter = (name) => new URLSearchParams(location.search).get(name);
export const announce = (name) => document.dispatchEvent(new Event(name));

/** Change the address. With `push`, Back undoes it. */
export function remember(changes, { push = false, state = history.state } = {}) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === "") url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  history[push ? "pushState" : "replaceState"](state, "", url);
}

export function address(path, given = {}) {
  const known = Object.entries({ cluster: document.body.dataset.cluster, tz: zone, ...given }).filter(([, value]) => value || value === 0);
  return root + path + (known.length ? `?${new URLSearchParams(known)}` : "");
}

/** The reply's text. A failure is thrown with words for the reader. */
export async function ask(url, { signal, ...options } = {}) {
  let reply, text;
  try {
    reply = await fetch(url, { ...options, signal: AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), signal].filter(Boolean)) });
    text = await reply.text();
  } catch (error) {
    throw signal?.aborted ? error : new Error("yarnline does not answer. Check that it is running.");
  }
  if (reply.ok) return text;
  const json = reply.headers.get("Content-Type")?.includes("json");
  throw new Error((json ? JSON.parse(text).error : parse(text).getElementById("problem")?.textContent) ?? `yarnline answered ${reply.status}.`);
}

export const parse = (text) => prepare(new DOMParser().parseFromString(text, "text/html"));

/** The children of a part of a page, whose links were made for its own address. */
export async function fragment(url, options) {
  const body = parse(await ask(url, options)).body;
  for (const link of body.querySelectorAll("a")) link.href = new URL(link.getAttribute("href"), new URL(url, location.href));
  return [...body.childNodes];
}

/** A function that runs `work` soon, once, and abandons any earlier run. `failed` is told why it failed. */
export function latest(work, failed) {
  let timer, abort;
  const start = (delay = 0) => {
    clearTimeout(timer);
    abort?.abort();
    const { signal } = (abort = new AbortController());
    start.busy = true;
    timer = setTimeout(async () => {
      await work({ signal }).catch((error) => signal.aborted || failed(error.message));
      start.busy &&= signal.aborted;
    }, delay);
  };
  return start;
}
