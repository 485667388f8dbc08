// The small parts that the views share. Data reaches the page only as text, never as markup.

import { addressWith, go } from "../address.js";
import { sentence } from "../format.js";
import { chooseDirection, limitable, sloField } from "../model.js";
import { html, nothing } from "../vendor/lit-html.js";

/** The page's names for the fields that the server may refuse. @type {Record<string, string>} */
const FIELDS = { slo: "SLO", budget: "Probes", per_user: "Most per user", count: "Sites" };

/** @param {Event} event */
export const entered = ({ target }) => /** @type {HTMLInputElement} */ (target).value.trim();

/** @param {State} change @param {unknown} content */
export function link(change, content, isCurrent = false) {
  const follow = (/** @type {MouseEvent} */ event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(change);
  };
  return html`<a href=${addressWith(change)} aria-current=${isCurrent || nothing} @click=${follow}>${content}</a>`;
}

/**
 * @param {string} label @param {(readonly [value: string, text: string])[]} options
 * @param {string} chosen @param {(value: string) => void} choose
 */
export const select = (label, options, chosen, choose) => html`
  <label>${label}
    <select @change=${(/** @type {Event} */ event) => choose(entered(event))}>
      ${options.map(([value, text]) => html`<option value=${value} .selected=${value === chosen}>${text}</option>`)}
    </select>
  </label>`;

/** A short field of the address. @param {string} label @param {State} state @param {string} name */
export const field = (label, state, name, placeholder = "") => html`
  <label>${label}
    <input class="short" autocomplete="off" placeholder=${placeholder} .value=${state[name] ?? ""}
      @change=${(/** @type {Event} */ event) => go({ [name]: entered(event) || undefined })}>
  </label>`;

/** @param {Page} page */
export const sloFields = (page) =>
  limitable(page).map((metric) => {
    const label = page.model.metrics.length > 1 ? `SLO for ${metric.name}` : "SLO";
    return field(label, page.state, sloField(metric), metric.unit ?? "");
  });

/** @param {Metric} metric */
export function directionChoice(metric) {
  /** @type {[string, string][]} */
  const options = [
    ["", "choose…"],
    ["lower", "lower"],
    ["higher", "higher"],
  ];
  return select(`Better ${metric.name} is`, options, metric.better ?? "", (to) =>
    chooseDirection(metric, to),
  );
}

/** Stands in for a view that cannot do without the direction. @param {Metric} metric */
export const directionQuestion = (metric) => html`
  <p>The name “${metric.name}” does not say which values are better.</p>
  <div class="fields">
    <button @click=${() => chooseDirection(metric, "lower")}>Lower is better</button>
    <button @click=${() => chooseDirection(metric, "higher")}>Higher is better</button>
  </div>`;

/** @param {import("../server.js").Failure} error */
export function failure({ message, field }) {
  const name = FIELDS[field?.split(/[.[]/)[0] ?? ""];
  return html`<p class="error" role="alert">${sentence(name ? `${name}: ${message}` : message)}</p>`;
}

/**
 * A reply as `draw` shows it, or why there is none.
 * @template Reply
 * @param {Answer<Reply>} answer @param {(reply: Reply) => unknown} draw
 */
export function answered({ reply, error, busy }, draw) {
  const waiting = error ? failure(error) : html`<p class="note">Loading…</p>`;
  return html`<div class="answer" aria-busy=${busy}>${reply ? draw(reply) : waiting}</div>`;
}

/** Advice on a field of the API is of no use here. */
const API_ADVICE = /; "\w+" [^;]*$/;

/** @param {string[]} list */
export const notices = (list) =>
  list.map((notice) => html`<p class="note">${sentence(notice.replace(API_ADVICE, ""))}</p>`);

/** @param {Basis} basis */
export const basisBadge = (basis) => html`<span class="badge ${basis}">${basis}</span>`;

/** Brings the pair into sight, where a narrow screen has it further down. */
export const revealPair = () => document.getElementById("pair")?.scrollIntoView({ block: "nearest" });

/**
 * A row that a click anywhere picks. For the keyboard, `cells` hold a link to the same pair.
 * @param {State} state @param {{ user: string, service: string }} pair @param {unknown} cells
 */
export function pairRow(state, { user, service }, cells) {
  const pick = (/** @type {MouseEvent} */ event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || getSelection()?.type === "Range") return;
    go({ user, service });
    revealPair();
  };
  const picked = state.user === user && state.service === service;
  return html`<tr class=${picked ? "pair picked" : "pair"} @click=${pick}>${cells}</tr>`;
}

/**
 * Says so if a field holds anything but a count.
 * @param {Record<string, string | undefined>} texts by the fields' labels
 */
export function wholeNumbers(texts) {
  const wrong = Object.entries(texts).find(([, text]) => text !== undefined && !/^[1-9]\d{0,8}$/.test(text));
  return (
    wrong &&
    html`<p class="error" role="alert">${wrong[0]}: write a whole number from 1, in digits alone.</p>`
  );
}
