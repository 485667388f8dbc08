// The model, with what the reader chose for each metric. A choice goes by the metric's name, so it
// never outlives it.

import { go } from "./address.js";

/** @param {Metric} metric */
export const sloField = ({ name }) => `slo.${name}`;

/** @param {Metric} metric */
const betterField = ({ name }) => `better.${name}`;

/**
 * The metric, with the direction from the model, or else the address, or else an earlier visit.
 * @param {State} state @param {Metric} metric
 * @returns {Metric}
 */
function directed(state, metric) {
  const better = metric.better ?? state[betterField(metric)] ?? localStorage.getItem(betterField(metric));
  return { ...metric, better: better === "lower" || better === "higher" ? better : null };
}

/** @param {Metric} metric @param {string} better */
export function chooseDirection(metric, better) {
  localStorage.setItem(betterField(metric), better);
  go({ [betterField(metric)]: better });
}

/** The fields that put a question about a metric. @param {State} state @param {Metric} metric */
export const about = (state, metric) => ({
  metric: metric.name,
  better: metric.better ? null : directed(state, metric).better,
});

/** @param {State} state @param {Model} model @returns {Page} */
export function pageOf(state, model) {
  const metric = model.metrics.find(({ name }) => name === state.metric) ?? model.metrics[0];
  return { state, model, metric: directed(state, metric), about: about(state, metric) };
}

/** Those that can have an SLO: a question gives a direction for its own metric alone. @param {Page} page */
export const limitable = ({ model, metric }) =>
  model.metrics.filter(({ name, better }) => better || name === metric.name);

/** The SLOs that the reader gave, by metric. @param {Page} page @returns {State | undefined} */
export function slos(page) {
  const given = limitable(page)
    .map((metric) => [metric.name, page.state[sloField(metric)]])
    .filter(([, slo]) => slo);
  return given.length ? Object.fromEntries(given) : undefined;
}

/** How many users, or services, the model knows. @param {Model} model @param {Side} side */
export const size = (model, side) => model[`${side}s`] + model[`unmeasured_${side}s`];
