// What is wrong now, and what was.

import { ago, between, count, moment, number, percent, timeValue } from "../format.js";
import { ask } from "../server.js";
import { html } from "../vendor/lit-html.js";
import { answered, link, notices } from "./controls.js";
import { zoomFields } from "./map.js";

const LISTED = 8;
const OLD_MS = 15 * 60_000;
const KINDS = ["failing", "worse", "better"];

/** @param {Page} page */
const allIncidents = ({ about }) => ask("incidents", { ...about, all: true });

/** @param {Incident} incident */
const isTrouble = ({ until, kind }) => until === null && kind !== "better";

/** @param {Page} page */
export const lastingCount = (page) =>
  (page.model.can_update && allIncidents(page).reply?.incidents.filter(isTrouble).length) || 0;

/** A link that shows the incident on the map. @param {Incident} incident */
function subject({ scope, user, service }) {
  const whole = { ...zoomFields("user"), ...zoomFields("service") };
  if (scope === "groups") {
    const [users, services] = [user, service].map((group) => group?.split("=")[0] ?? "");
    const text = `${user ?? "every user"} → ${service ?? "every service"}`;
    return link({ ...whole, "users.by": users, "services.by": services }, text);
  }
  if (user && service) return link({ ...whole, user, service }, `${user} → ${service}`);
  const [side, id] = user
    ? /** @type {const} */ (["user", user])
    : /** @type {const} */ (["service", `${service}`]);
  return html`${side} ${link({ ...whole, ...zoomFields(side, id, id), [side]: id }, id)}`;
}

/** @param {Incident} incident */
function size({ factor, share, episodes }) {
  const effect = factor === null ? `${percent(share)} of probes fail` : `${number(factor)} × its usual`;
  return episodes > 1 ? `${effect}, in ${episodes} episodes` : effect;
}

/** @param {Incident} incident @param {unknown} when */
const item = (incident, when) => html`
  <li>
    <span class="badge ${incident.kind}">${incident.kind}</span>
    <span class="subject">${subject(incident)}</span>
    <span>${size(incident)}</span>
    <span class="note">${when}</span>
    <span class="note">seen on ${count(incident.witnesses, "pair")}</span>
  </li>`;

/**
 * The first few, or all of them once the address has `name`.
 * @param {State} state @param {string} name @param {Incident[]} all @param {(shown: Incident[]) => unknown} draw
 */
function shortened(state, name, all, draw) {
  const toggle = state[name]
    ? link({ [name]: undefined }, "Show fewer")
    : link({ [name]: "all" }, `Show all ${all.length}`);
  return html`
    <ul class="incidents">${draw(state[name] ? all : all.slice(0, LISTED))}</ul>
    ${all.length > LISTED ? html`<p>${toggle}</p>` : ""}`;
}

/** @param {Page} page @param {Replies["incidents"]} reply */
function lastingList({ state, model }, reply) {
  const lasting = reply.incidents.filter(({ until }) => until === null);
  if (!lasting.length) return html`<p class="well">No incident at the moment.</p>`;
  lasting.sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) || b.witnesses - a.witnesses);
  const began = (/** @type {Incident} */ { since }) =>
    since && html`<span title=${moment(since)}>began ${ago(since, model)}</span>`;
  return html`
    ${shortened(state, "lasting", lasting, (shown) => shown.map((incident) => item(incident, began(incident))))}
    ${notices(reply.notices)}`;
}

/** A quiet list means little once the probes have stopped. @param {Model} model */
function newest(model) {
  const { last_measured: last, present } = model;
  if (!last || !present) return "";
  const isOld = timeValue(present) - timeValue(last) > OLD_MS;
  return html`<span class=${isOld ? "warning" : "note"}>Newest measurement: ${ago(last, model)}</span>`;
}

/** @param {Page} page */
export function incidents(page) {
  const body = page.model.can_update
    ? answered(allIncidents(page), (reply) => lastingList(page, reply))
    : html`<p class="note">${page.model.model} does not follow a network, so it knows no incidents. The default model does.</p>`;
  return html`
    <section id="incidents" class="card wide">
      <div class="fields"><h2>Incidents</h2>${newest(page.model)}</div>
      ${body}
    </section>`;
}

/** Each with a bar for its place in the time that they span together. @param {Incident[]} ended */
function timeline(ended) {
  const times = ended.flatMap(({ since, until }) => (since && until ? [since, until].map(timeValue) : []));
  const [first, span] = [Math.min(...times), Math.max(...times) - Math.min(...times) || 1];
  return ended.map((incident) => {
    const { since, until, kind } = incident;
    if (!since || !until) return item(incident, "");
    const [from, to] = [since, until].map((time) => (100 * (timeValue(time) - first)) / span);
    const bar = html`<span class="track"><i class=${kind} .style=${`left:${from}%;width:${to - from}%`}></i></span>`;
    return item(incident, html`${moment(since)}, for ${between(since, until)}${bar}`);
  });
}

/** @param {Page} page */
export function history(page) {
  const all = (page.model.can_update && allIncidents(page).reply?.incidents) || [];
  const ended = all.filter(({ until }) => until !== null);
  ended.sort((a, b) => timeValue(`${b.until}`) - timeValue(`${a.until}`));
  return html`
    <section id="history" class="card" ?hidden=${!ended.length}>
      <h2>Earlier incidents</h2>
      ${shortened(page.state, "ended", ended, timeline)}
    </section>`;
}
