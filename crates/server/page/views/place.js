// Where replicas should go.

import { current, go } from "../address.js";
import { amount, count, number, percent, withUnit } from "../format.js";
import { size, slos } from "../model.js";
import { ask } from "../server.js";
import { html } from "../vendor/lit-html.js";
import {
  answered,
  basisBadge,
  directionQuestion,
  field,
  link,
  notices,
  pairRow,
  select,
  sloFields,
  wholeNumbers,
} from "./controls.js";
import { idField, unknownId } from "./ids.js";

const SITES = 3;
const LISTED = 20;
const QUICK_PAIRS = 1_000_000;
/** Without an SLO, the sites give the best value that nine users in ten reach. */
const QUANTILES = { lower: 0.9, higher: 0.1 };

/** The sites that are chosen already, which the address has on a line each. @param {State} state */
const kept = (state) => state.keep?.split("\n") ?? [];

/** @param {string[]} ids */
const keeping = (ids) => ({ keep: [...new Set(ids)].join("\n") || undefined });

/** @param {Page} page */
const usualCount = ({ state, model }) =>
  Math.min(Math.max(SITES, kept(state).length + 1), size(model, "service"));

/** A long search waits to be asked for. @param {Page} page */
function consent({ state, model }) {
  const pairs = size(model, "user") * size(model, "service");
  if (pairs <= QUICK_PAIRS || state.search) return undefined;
  return html`
    <p>The search predicts ${count(pairs, "pair")}, which takes a while. ${link({ search: "yes" }, "Search")}</p>`;
}

/** @param {Replies["place"]} reply */
function sites(reply) {
  const rows = reply.sites.map(
    (site) => html`
      <tr>
        <td class="name">${site.service}${site.kept ? html` <span class="badge">kept</span>` : ""}</td>
        <td class="figure">${percent(site.gain)}</td>
        <td class="figure roomy">${percent(site.covered)}</td>
        <td class="figure">${percent(site.covered_if_lost)}</td>
        <td class="figure">${percent(site.share)}</td>
        <td class="roomy">${basisBadge(site.basis)}</td>
      </tr>`,
  );
  return html`
    <table id="sites" class="list">
      <thead><tr>
        <th>Site</th><th class="figure">Adds</th><th class="figure roomy">Covered so far</th>
        <th class="figure">Covered if lost</th><th class="figure">Users sent</th><th class="roomy">Basis</th>
      </tr></thead>
      <tbody>${rows}</tbody>
    </table>`;
}

/** @param {Page} page @param {Replies["place"]} reply */
function worstServed({ state, metric }, { users }) {
  const most = Number(state.served) || LISTED;
  const rows = users
    .toSorted((a, b) => a.chance - b.chance)
    .slice(0, most)
    .map((one) => {
      const { user, service } = one;
      const cells = html`
        <td class="name">${link({ user, service }, user)}</td>
        <td class="name">${service}</td>
        <td class="figure">${number(one.prediction)}</td>
        <td class="figure">${percent(one.chance)}</td>
        <td class="roomy">${basisBadge(one.basis)}</td>`;
      return pairRow(state, one, cells);
    });
  return html`
    <h2>Each user's site, the worst served first</h2>
    <table class="list">
      <thead><tr>
        <th>User</th><th>Site</th><th class="figure">${withUnit("Median", metric)}</th>
        <th class="figure">Covered</th><th class="roomy">Basis</th>
      </tr></thead>
      <tbody>${rows}</tbody>
    </table>
    ${users.length > most ? html`<p class="note">${most} of ${count(users.length, "user")}. ${link({ served: `${4 * most}` }, "Show more")}</p>` : ""}`;
}

/** @param {Page} page @param {Replies["place"]} reply */
function outcome(page, reply) {
  const { covered, quantile, next } = reply;
  const reached =
    typeof quantile === "number" ? `get ${amount(quantile, page.metric)} or better` : "get an answer";
  return html`
    <p id="covered">
      <strong>${percent(covered)}</strong> of users are expected to ${slos(page) ? "meet the SLO" : reached}.
      ${next && `One more site, ${next.service}, would add ${percent(next.gain)}.`}
    </p>
    ${sites(reply)}${notices(reply.notices)}${worstServed(page, reply)}`;
}

/** @param {Page} page */
function body(page) {
  const { state, model, metric, about } = page;
  if (!metric.better) return directionQuestion(metric);
  const [keep, slo] = [kept(state), slos(page)];
  const question = {
    ...about,
    count: Number(state.sites ?? usualCount(page)),
    keep: keep.length ? keep : undefined,
    weight: model.user_attributes.find((name) => name === state.weight),
    ...(slo ? { slo } : { quantile: QUANTILES[metric.better] }),
  };
  const mend = (/** @type {string} */ id) => (/** @type {string} */ other) =>
    keeping(keep.map((old) => (old === id ? other : old)));
  return (
    wholeNumbers({ Sites: state.sites }) ??
    keep.map((id, index) => unknownId("service", id, `kept ${index}`, mend(id))).find(Boolean) ??
    consent(page) ??
    answered(ask("place", question), (reply) => outcome(page, reply))
  );
}

/** @param {Page} page */
export function place(page) {
  const { state, model } = page;
  const weights = ["", ...model.user_attributes].map(
    (name) => /** @type {const} */ ([name, name || "nothing"]),
  );
  const chips = kept(state).map((id) =>
    link(
      keeping(kept(state).filter((other) => other !== id)),
      html`<span class="chip" title="Remove">${id} ×</span>`,
    ),
  );
  /** @param {string} id @param {HTMLInputElement} input */
  const add = (id, input) => {
    input.value = "";
    if (id) go(keeping([...kept(current()), id]));
  };
  return html`
    <section id="place" class="card">
      <h2>Best sites for replicas</h2>
      <div class="fields">
        ${field("Sites", state, "sites", `${usualCount(page)}`)}
        ${sloFields(page)}
        ${weights.length > 1 ? select("Weigh users by", weights, state.weight ?? "", (name) => go({ weight: name || undefined })) : ""}
        ${idField("Keep", "service", "", add)}${chips}
      </div>
      ${body(page)}
    </section>`;
}
