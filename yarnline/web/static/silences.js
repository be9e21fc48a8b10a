// Starting and ending silences.

import { element, morph } from "./dom.js";
import { address, announce, ask, fragment, latest } from "./shared.js";
import { zone } from "./time.js";

const dialog = document.getElementById("silence"), form = dialog.querySelector("form");
const [preview, error, save] = [".preview", "[role=alert]", "button.main"].map((name) => form.querySelector(name));
const api = (path) => address(`api/v1/${path}`, { cluster: null, tz: null });

const match = () => Object.fromEntries([...form.querySelectorAll("fieldset input")].map((input) => [input.name, input.value.trim()]).filter(([, value]) => value));

const loadPreview = latest(
  async (options) => morph(preview, await fragment(address("preview", match()), options)),
  (message) => preview.replaceChildren(element("p", { className: "banner" }, message)),
);

function open(given) {
  form.reset();
  for (const [name, value] of Object.entries(given)) form.elements[name].value = value;
  error.hidden = true;
  preview.replaceChildren();
  loadPreview();
  dialog.showModal();
}

form.addEventListener("input", () => loadPreview(200));
form.querySelector("[data-cancel]").addEventListener("click", () => dialog.close());
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [chosen, { cluster }] = [match(), document.body.dataset];
  const body = { match: { ...chosen, ...(cluster && { cluster }) }, tz: zone };
  for (const name of ["from", "for", "reason"]) body[name] = form.elements[name].value;
  save.disabled = true;
  try {
    if (!Object.keys(chosen).length) throw new Error("Say what to silence: fill in at least one of the fields above.");
    await ask(api("silences"), { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
    dialog.close();
    if (document.body.matches(".page-alerts")) announce("changed");
    else location.assign(`${address("alerts")}#silences`);
  } catch ({ message }) {
    Object.assign(error, { textContent: `Not saved. ${message}`, hidden: false });
  }
  save.disabled = false;
});

document.addEventListener("click", async ({ target, detail }) => {
  if (detail > 1) return; // By the second click of two, the next row may have moved under the pointer.
  if (target.dataset.silence) open(JSON.parse(target.dataset.silence));
  if (!target.dataset.endSilence) return;
  target.disabled = true;
  try {
    await ask(api(`silences/${target.dataset.endSilence}`), { method: "DELETE" });
    announce("changed");
  } catch ({ message }) {
    target.disabled = false;
    target.after(element("p", { className: "banner bad", role: "alert" }, `Not ended. ${message}`));
  }
});
