// What to measure next.

import { current } from "../address.js";
import { count, csv, number, withUnit } from "../format.js";
import { ask, refresh, request } from "../server.js";
import { html } from "../vendor/lit-html.js";
import { answered, basisBadge, field, link, notices, pairRow, wholeNumbers } from "./controls.js";

const BUDGET = 20;
const LISTED = 100;

/** @param {Page} page @param {State} state */
const question = ({ about }, { probes, per_user }) => ({
  ...about,
  budget: Number(probes ?? BUDGET),
  per_user: per_user && Number(per_user),
});

/** Asks anew, since the click may be what ended the typing of a budget. @param {Page} page */
async function download(page) {
  const reply = await request("plan", question(page, current())).catch(() => refresh(true));
  if (!reply) return;
  const rows = reply.probes.map((probe) => Object.values(probe));
  const file = new Blob([csv([Object.keys(reply.probes[0] ?? { user: "", service: "" }), ...rows])], {
    type: "text/csv",
  });
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: "plan.csv" }).click();
  URL.revokeObjectURL(href);
}

/** @param {Page} page @param {Probe[]} probes */
function table({ state, metric }, probes) {
  const hasReasons = probes.some(({ reason }) => reason);
  const rows = probes.slice(0, LISTED).map((probe) => {
    const { user, service } = probe;
    const cells = html`
      <td class="name">${user}</td>
      <td class="name">${link({ user, service }, service)}</td>
      <td class="figure">${number(probe.prediction)}</td>
      <td class="figure roomy">${number(probe.gain)}</td>
      ${hasReasons ? html`<td class="note">${probe.reason?.replaceAll("_", " ")}</td>` : ""}
      <td class="roomy">${basisBadge(probe.basis)}</td>`;
    return pairRow(state, probe, cells);
  });
  return html`
    <table class="list" ?hidden=${!probes.length}>
      <thead><tr>
        <th>User</th><th>Service</th><th class="figure">${withUnit("Median", metric)}</th>
        <th class="figure roomy">Gain</th>${hasReasons ? html`<th>Why</th>` : ""}<th class="roomy">Basis</th>
      </tr></thead>
      <tbody>${rows}</tbody>
    </table>
    ${probes.length > LISTED ? html`<p class="note">The first ${LISTED} of ${count(probes.length, "probe")}; the file has all.</p>` : ""}`;
}

/** @param {Page} page */
export function plan(page) {
  const { state } = page;
  const body =
    wholeNumbers({ Probes: state.probes, "Most per user": state.per_user }) ??
    answered(ask("plan", question(page, state)), (reply) => [
      table(page, reply.probes),
      notices(reply.notices),
    ]);
  return html`
    <section id="plan" class="card">
      <h2>Next probes to run</h2>
      <div class="fields">
        ${field("Probes", state, "probes", `${BUDGET}`)}
        ${field("Most per user", state, "per_user", "any")}
        <button @click=${() => download(page)}>Download CSV</button>
      </div>
      ${body}
    </section>`;
}
