// The page's state. It is held in the address's fragment, which no server or proxy is sent.

import { redraw } from "./screen.js";

/** @returns {State} */
export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/**
 * The address with these fields changed; `undefined` takes one out.
 * @param {State} change
 */
export function addressWith(change) {
  const fields = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(change)) {
    if (value === undefined) fields.delete(name);
    else fields.set(name, value);
  }
  return `#${fields}`;
}

/**
 * Takes a step that Back undoes.
 * @param {State} change
 */
export function go(change) {
  if (addressWith(change) !== addressWith({})) history.pushState(null, "", addressWith(change));
  redraw();
}
