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
export function directed(state, metric) {
  const better = metric.better ?? state[betterField(metric)] ?? localStorage.getItem(betterField(metric));
  return { ...metric, better: better === "lower" || better === "higher" ? better : null };
}

/** @param {Metric} metric @param {string} better */
export function chooseDirection(metric, better) {
  localStorage.setItem(betterField(metric), better);
  go({ [betterField(metric)]: better });
}

/** @param {State} state @param {Model} model @returns {Page} */
export function pageOf(state, model) {
  const metrics = [{ name: model.columns.value, unit: model.unit, better: model.better }];
  const metric = directed(state, metrics.find(({ name }) => name === state.metric) ?? metrics[0]);
  return { state, model, metrics, metric, about: { better: metric.better } };
}

/** The SLO that the reader gave. @param {Page} page */
export const slos = ({ state, metric }) => state[sloField(metric)];

/** How many users, or services, the model knows. @param {Model} model @param {Side} side */
export const size = (model, side) => model[`${side}s`] + model[`unmeasured_${side}s`];
