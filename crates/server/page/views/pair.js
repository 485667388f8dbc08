// All that is known of the picked pair.

import { ago, amount, count, number, percent } from "../format.js";
import { sloField } from "../model.js";
import { ask } from "../server.js";
import { html } from "../vendor/lit-html.js";
import { chanceChart, timeChart } from "./charts.js";
import { answered } from "./controls.js";
import { idField, unknownId } from "./ids.js";

/** @type {Record<Basis, string>} */
const UNMEASURED = {
  measured: "",
  inferred: "Never measured; inferred from other pairs.",
  attributes: "Never measured; a side is known only by its attributes.",
  prior: "Never measured, and nothing is known of one side: these figures are a guess.",
};

/** @param {string} name @param {string} value */
const figure = (name, value, isBad = false) =>
  html`<div class=${isBad ? "error" : ""}><dt>${name}</dt><dd>${value}</dd></div>`;

/** @param {Model} model @param {Replies["pair"]} reply */
function evidence(model, { samples, basis }) {
  const [failed, last] = [samples.filter(({ value }) => value === null).length, samples.at(-1)];
  if (!last) return UNMEASURED[basis];
  const parts = [
    count(samples.length, "probe"),
    failed && `${failed} failed`,
    last.time && `the last ${ago(last.time, model)}`,
  ];
  return `${parts.filter(Boolean).join(", ")}.`;
}

/** @param {Page} page @param {Replies["pair"]} reply */
function details({ model, metric }, reply) {
  const { percentiles, failure_rate, slo } = reply;
  return html`
    <dl>
      ${failure_rate === null ? "" : figure("Fails", percent(failure_rate), failure_rate >= 0.05)}
      ${figure("Median", amount(percentiles[49], metric))}
      ${figure("80% interval", `${number(percentiles[9])} – ${number(percentiles[89])}`)}
      ${slo ? figure(`Meets ${amount(slo.limit, metric)}`, percent(slo.chance)) : ""}
    </dl>
    <p class="note">${evidence(model, reply)}</p>
    <div class="charts">${timeChart(reply, metric)}${chanceChart(reply, metric)}</div>`;
}

/** @param {Page} page */
function body(page) {
  const { state, metric, about } = page;
  const { user, service } = state;
  const unknown = [user && unknownId("user", user), service && unknownId("service", service)];
  if (unknown.some(Boolean)) return unknown;
  if (!user || !service) return html`<p class="note">Pick a pair, or name its user and its service.</p>`;
  const slo = metric.better ? state[sloField(metric)] : undefined;
  return answered(ask("pair", { ...about, user, service, slo }), (reply) => details(page, reply));
}

/** @param {Page} page */
export function pair(page) {
  const { user, service } = page.state;
  return html`
    <section id="pair" class="card">
      <h2>${user && service ? `${user} → ${service}` : "One pair"}</h2>
      <div class="fields">${idField("From", "user", user)}${idField("To", "service", service)}</div>
      ${body(page)}
    </section>`;
}
