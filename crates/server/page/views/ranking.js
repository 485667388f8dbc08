// Where a user should go.

import { ago, number, percent, withUnit } from "../format.js";
import { slos } from "../model.js";
import { scale } from "../scale.js";
import { ask } from "../server.js";
import { html } from "../vendor/lit-html.js";
import { answered, basisBadge, directionQuestion, link, notices, pairRow, sloFields } from "./controls.js";
import { firstId, idField, unknownId } from "./ids.js";

const LISTED = 15;

/** @param {Recommendation} one @param {(value: number) => number} place */
function intervalBar(one, place) {
  const [low, middle, high] = [one["q0.1"], one.prediction, one["q0.9"]].map((value) => 100 * place(value));
  return html`<span class="track"><i .style=${`left:${low}%;width:${high - low}%`}></i><b .style=${`left:${middle}%`}></b></span>`;
}

/** @param {Page} page @param {Recommendation[]} list */
function table(page, list) {
  const { state, model, metric } = page;
  const { place } = scale(list.flatMap((one) => [one["q0.1"], one["q0.9"]]));
  const hasSlo = slos(page) !== undefined;
  const others = (list[0]?.slos ?? []).map((slo) => slo.metric).filter((name) => name !== metric.name);
  const hasFailures = list.some((one) => one.failure_rate !== undefined);
  const rows = list.map((one) => {
    const { user, service, failure_rate: failing = 0 } = one;
    const cells = html`
      <td class="figure note">${one.rank}</td>
      <td class="name">${link({ user, service }, service)}${one.note && html`<div class="note warning">${one.note}</div>`}</td>
      <td class="figure">${number(one.prediction)}</td>
      <td class="roomy">${intervalBar(one, place)}</td>
      <td class="roomy note">${number(one["q0.1"])} – ${number(one["q0.9"])}</td>
      ${one.slos?.filter((slo) => slo.metric !== metric.name).map((slo) => html`<td class="figure roomy">${number(slo.prediction)}</td>`)}
      ${hasSlo ? html`<td class="figure">${percent(one.score ?? 0)}</td>` : ""}
      ${hasFailures ? html`<td class="figure ${failing >= 0.05 ? "error" : "note"}">${percent(failing)}</td>` : ""}
      <td class="roomy">${basisBadge(one.basis)} <span class="note">${one.last_measured && ago(one.last_measured, model)}</span></td>`;
    return pairRow(state, one, cells);
  });
  return html`
    <table class="list">
      <thead><tr>
        <th class="figure">#</th><th>Service</th><th class="figure">${withUnit("Median", metric)}</th>
        <th class="roomy" colspan="2">80% interval</th>
        ${others.map((name) => html`<th class="figure roomy">${name}</th>`)}
        ${hasSlo ? html`<th class="figure">Meets SLO</th>` : ""}
        ${hasFailures ? html`<th class="figure">Fails</th>` : ""}
        <th class="roomy">Basis</th>
      </tr></thead>
      <tbody>${rows}</tbody>
    </table>`;
}

/** @param {Page} page @param {string} user */
function body(page, user) {
  const { state, metric, about } = page;
  if (!metric.better) return directionQuestion(metric);
  const [top, slo] = [Number(state.top) || LISTED, slos(page)];
  const order = slo
    ? "the chance of meeting every SLO given"
    : `the median, the ${metric.better === "lower" ? "lowest" : "highest"} first`;
  return (
    unknownId("user", user) ??
    answered(
      ask("recommend", { ...about, user, top, slo }),
      (reply) => html`
        ${table(page, reply.recommendations)}
        <p class="note">
          Ranked by ${order}; a failure counts as worse than any value.
          ${reply.recommendations.length === top ? link({ top: `${4 * top}` }, "Show more") : ""}
        </p>
        ${notices(reply.notices)}`,
    )
  );
}

/** @param {Page} page */
export function ranking(page) {
  const user = page.state.user || firstId("user");
  return html`
    <section id="ranking" class="card">
      <h2>Best services${user && ` for ${user}`}</h2>
      <div class="fields">${idField("User", "user", page.state.user)}${sloFields(page)}</div>
      ${user && body(page, user)}
    </section>`;
}
