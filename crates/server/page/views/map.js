// The map: which part of the matrix is shown, and how to move in it.

import { current, go } from "../address.js";
import { count, withUnit } from "../format.js";
import { size } from "../model.js";
import { ask } from "../server.js";
import { html } from "../vendor/lit-html.js";
import { answered, revealPair, select } from "./controls.js";
import { grid } from "./grid.js";

/** @type {Side[]} */
const SIDES = ["user", "service"];
/** Attributes that make good groups, best first. */
const GROUPINGS = [/region|zone/i, /continent/i, /country/i, /province/i, /isp|provider|network/i, /city/i];
/** A side with no more members than the server has bins is not grouped unasked. */
const FEW = 96;

/** The fields of the address that show a side from one id to another, or all of it.
 * @param {Side} side @param {string} [first] @param {string} [last] @returns {State} */
export const zoomFields = (side, first, last) => ({ [`${side}s.first`]: first, [`${side}s.last`]: last });

/** The attribute that a side is grouped by; empty for none. @param {Page} page @param {Side} side */
function grouping({ state, model }, side) {
  const [attributes, chosen] = [model[`${side}_attributes`], state[`${side}s.by`]];
  if (chosen !== undefined) return attributes.includes(chosen) ? chosen : "";
  if (size(model, side) <= FEW) return "";
  return GROUPINGS.flatMap((pattern) => attributes.filter((name) => pattern.test(name))).at(0) ?? "";
}

/**
 * Shows so much of each side. The grouping goes into the address too, since it orders the ids.
 * @param {Page} page @param {(side: Side) => Pick<Span, "first" | "last"> | null} stretch null for all
 */
function zoom(page, stretch) {
  const fields = SIDES.map((side) => ({
    ...zoomFields(side, stretch(side)?.first, stretch(side)?.last),
    [`${side}s.by`]: grouping(page, side),
  }));
  go(Object.assign({}, ...fields));
}

/** From the first of these bins to the last. @param {Bin[]} bins */
function spanning(bins) {
  const inOrder = bins.filter((bin) => !bin.singled_out);
  const [first, last] = inOrder.length ? [inOrder[0], inOrder[inOrder.length - 1]] : [bins[0], bins[0]];
  return { first: first.first, last: last.last };
}

/** A third of the bins, round the picked one. @param {Axis} axis */
function narrower({ bins, found }) {
  if (found !== null && bins[found].singled_out) return bins[found];
  const inOrder = bins.filter((bin) => !bin.singled_out);
  const third = Math.ceil(inOrder.length / 3);
  const middle = found === null ? inOrder.length / 2 : inOrder.indexOf(bins[found]) + 0.5;
  const start = Math.max(0, Math.min(inOrder.length - third, Math.round(middle - third / 2)));
  return spanning(inOrder.slice(start, start + third));
}

/**
 * Picks a single pair, and zooms to anything larger. A side without bins stays as it is.
 * @param {Page} page @param {Partial<Record<Side, Bin[]>>} chosen
 */
function open(page, chosen) {
  const [user, service] = SIDES.map((side) => {
    const bins = chosen[side];
    return bins?.length === 1 && bins[0].count === 1 ? bins[0].first : undefined;
  });
  if (user !== undefined && service !== undefined) {
    go({ user, service });
    return revealPair();
  }
  zoom(page, (side) => {
    const [first, last] = [current()[`${side}s.first`], current()[`${side}s.last`]];
    return chosen[side] ? spanning(chosen[side]) : first && last ? { first, last } : null;
  });
}

/** @param {Page} page @param {Side} side */
function groupChoice(page, side) {
  const attributes = page.model[`${side}_attributes`];
  const options = ["", ...attributes].map((name) => /** @type {const} */ ([name, name || "id"]));
  const choose = (/** @type {string} */ name) => go({ [`${side}s.by`]: name, ...zoomFields(side) });
  const label = side === "user" ? "Users by" : "Services by";
  return attributes.length ? select(label, options, grouping(page, side), choose) : "";
}

/** @param {Page} page @param {Replies["matrix"]} view */
function zoomButtons(page, view) {
  const axes = [view.users, view.services];
  const isWhole = axes.every((axis) => axis.shown === axis.total);
  /** Stays focusable while it has no use. @param {string} name @param {string} text @param {boolean} idle @param {Parameters<typeof zoom>[1]} to */
  const button = (name, text, idle, to) =>
    html`<button aria-label=${name} aria-disabled=${idle} @click=${() => idle || zoom(page, to)}>${text}</button>`;
  return html`
    <span class="fields">
      <span id="extent" class="note">${count(view.users.shown, "user")} × ${count(view.services.shown, "service")}</span>
      <span>
        ${button("Zoom in", "+", view.users.shown * view.services.shown === 1, (side) => narrower(view[`${side}s`]))}
        ${button("Zoom out", "−", isWhole, (side) => view[`${side}s`].wider)}
        ${button("Show all", "All", isWhole, () => null)}
      </span>
    </span>`;
}

/** @param {Page} page */
export function map(page) {
  const { state, metric } = page;
  const [users, services] = SIDES.map((side) => ({
    group_by: grouping(page, side) || null,
    first: state[`${side}s.first`],
    last: state[`${side}s.last`],
    find: state[side],
  }));
  const answer = ask("matrix", { ...page.about, users, services });
  return html`
    <section id="map" class="card">
      <div class="fields">
        <h2>${withUnit(`Predicted ${metric.name}`, metric)}</h2>
        ${SIDES.map((side) => groupChoice(page, side))}
        ${answer.reply && zoomButtons(page, answer.reply)}
      </div>
      ${answered(answer, (view) => grid(view, metric, (chosen) => open(page, chosen)))}
    </section>`;
}
