// Naming a user or a service.

import { go } from "../address.js";
import { redraw } from "../screen.js";
import { ask } from "../server.js";
import { html } from "../vendor/lit-html.js";
import { entered, link } from "./controls.js";

const OFFERED = 5;

/** What is being typed into each field, by its label. @type {State} */
const typed = {};

/** @param {Side} side @param {string} text @param {string} slot */
function search(side, text, slot) {
  const { reply, busy, error } = ask("ids", { [side]: text }, `${side} ${slot}`);
  return { ids: reply?.[`${side}s`] ?? [], busy, error };
}

/** @param {Side} side */
export const firstId = (side) => search(side, "", "first").ids.at(0);

/**
 * @param {string} label @param {Side} side @param {string | undefined} id
 * @param {(id: string, input: HTMLInputElement) => void} choose
 */
export function idField(label, side, id, choose = (chosen) => go({ [side]: chosen || undefined })) {
  const suggest = (/** @type {Event} */ event) => {
    typed[label] = entered(event);
    redraw();
  };
  const change = (/** @type {Event} */ event) =>
    choose(entered(event), /** @type {HTMLInputElement} */ (event.target));
  const found = typed[label] === undefined ? [] : search(side, typed[label], label).ids;
  return html`
    <label class="grows">${label}
      <input list="ids-${label}" autocomplete="off" autocapitalize="off" spellcheck="false" placeholder="search"
        .value=${id ?? ""} @focus=${suggest} @input=${suggest} @change=${change}>
    </label>
    <datalist id="ids-${label}">${found.map((other) => html`<option value=${other}></option>`)}</datalist>`;
}

/**
 * Says so if the model has no such id, since figures for it would be those of a stranger.
 * @param {Side} side @param {string} id @param {string} slot
 * @param {(other: string) => State} mend gives the address another id in its place
 */
export function unknownId(side, id, slot = "picked", mend = (other) => ({ [side]: other })) {
  const { ids, busy, error } = search(side, id, slot);
  if (busy || error || ids[0] === id) return undefined;
  const start = [...id].slice(0, Math.ceil(0.6 * id.length)).join("");
  const near = ids.length ? ids : search(side, start, `near ${slot}`).ids;
  const offers = near.slice(0, OFFERED).map((other) => html` ${link(mend(other), other)}`);
  return html`<p class="error offers" role="alert">No ${side} is called “${id}”.${near.length ? " Did you mean:" : ""}${offers}</p>`;
}
