// What is wrong now, and what was.

import { ago, between, count, moment, number, percent, timeValue } from "../format.js";
import { about } from "../model.js";
import { ask } from "../server.js";
import { html } from "../vendor/lit-html.js";
import { answered, link, notices } from "./controls.js";
import { zoomFields } from "./map.js";

/** @typedef {{ findings: Finding[], notices: string[] }} Findings */

const LISTED = 8;
const OLD_MS = 15 * 60_000;
const KINDS = ["failing", "worse", "better"];

/**
 * Those of every metric, each asked with its own direction. An outage that several show is one.
 * @param {Page} page @returns {Answer<Findings>}
 */
function allIncidents({ state, model }) {
  const metrics = model.can_update ? model.metrics : [];
  const answers = metrics.map((metric) =>
    ask("incidents", { ...about(state, metric), all: true }, `incidents ${metric.name}`),
  );
  const found = answers.flatMap(
    ({ reply }, index) => reply?.incidents.map((one) => ({ ...one, metric: metrics[index].name })) ?? [],
  );
  const alike = Map.groupBy(found, ({ kind, metric, user, service, since, until }) =>
    JSON.stringify([kind === "failing" || metric, kind, user, service, since, until]),
  );
  const reply = {
    findings: [...alike.values()].map((same) => ({
      ...same[0],
      metrics: metrics.length > 1 ? same.map(({ metric }) => metric) : [],
    })),
    notices: answers.flatMap((answer) => answer.reply?.notices ?? []),
  };
  return {
    reply: answers.every((answer) => answer.reply) ? reply : undefined,
    error: answers.find(({ error }) => error)?.error,
    busy: answers.some(({ busy }) => busy),
  };
}

/** @param {Finding} incident */
const isTrouble = ({ until, kind }) => until === null && kind !== "better";

/** @param {Page} page */
export const lastingCount = (page) => allIncidents(page).reply?.findings.filter(isTrouble).length ?? 0;

/** A link that shows the incident on the map. @param {Finding} incident */
function subject({ scope, user, service, metrics }) {
  const whole = { ...zoomFields("user"), ...zoomFields("service"), metric: metrics[0] };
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

/** @param {Finding} incident */
function size({ factor, share, episodes }) {
  const effect = factor === null ? `${percent(share)} of probes fail` : `${number(factor)} × its usual`;
  return episodes > 1 ? `${effect}, in ${episodes} episodes` : effect;
}

/** @param {Finding} incident @param {unknown} when */
const item = (incident, when) => html`
  <li>
    <span class="badge ${incident.kind}">${incident.kind}</span>
    <span class="subject">${subject(incident)}</span>
    <span>${size(incident)} <span class="note">${incident.metrics.join(", ")}</span></span>
    <span class="note">${when}</span>
    <span class="note">seen on ${count(incident.witnesses, "pair")}</span>
  </li>`;

/**
 * The first few, or all of them once the address has `name`.
 * @param {State} state @param {string} name @param {Finding[]} all @param {(shown: Finding[]) => unknown} draw
 */
function shortened(state, name, all, draw) {
  const toggle = state[name]
    ? link({ [name]: undefined }, "Show fewer")
    : link({ [name]: "all" }, `Show all ${all.length}`);
  return html`
    <ul class="incidents">${draw(state[name] ? all : all.slice(0, LISTED))}</ul>
    ${all.length > LISTED ? html`<p>${toggle}</p>` : ""}`;
}

/** @param {Page} page @param {Findings} reply */
function lastingList({ state, model }, reply) {
  const lasting = reply.findings.filter(({ until }) => until === null);
  if (!lasting.length) return html`<p class="well">No incident at the moment.</p>`;
  lasting.sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) || b.witnesses - a.witnesses);
  const began = (/** @type {Finding} */ { since }) =>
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

/** Each with a bar for its place in the time that they span together. @param {Finding[]} ended */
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
  const all = allIncidents(page).reply?.findings ?? [];
  const ended = all.filter(({ until }) => until !== null);
  ended.sort((a, b) => timeValue(`${b.until}`) - timeValue(`${a.until}`));
  return html`
    <section id="history" class="card" ?hidden=${!ended.length}>
      <h2>Earlier incidents</h2>
      ${shortened(page.state, "ended", ended, timeline)}
    </section>`;
}
