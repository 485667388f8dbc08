// The blocks of the map, with their names and colours.

import { amount, count, labels, number, percent } from "../format.js";
import { scale } from "../scale.js";
import { html } from "../vendor/lit-html.js";
import { pointing } from "./pointing.js";

/** From the best value to the worst. */
const RAMP = ["#f7fbd6", "#bae4b9", "#68c3be", "#2c94be", "#2558a2", "#102460"];
/** A block has room for its figure beside so many others. */
const MOST_FIGURES = 16;
/** With this share of the pairs measured, dots would only hide the colours. */
const NEARLY_ALL = 0.95;
const LETTER_PX = 7;
/** Failure rates from which a block shows some red, and nothing else. */
const [SOME_FAIL, MOST_FAIL] = [0.05, 0.5];

const failureKey = html`<span><i class="dead">×</i> most probes fail</span><span><i class="flaky"></i> some fail</span>`;

/** @param {number} badness from 0 to 1 */
function colour(badness) {
  const along = badness * (RAMP.length - 1);
  const step = Math.min(RAMP.length - 2, Math.floor(along));
  return `color-mix(in srgb, ${RAMP[step + 1]} ${Math.round(100 * (along - step))}%, ${RAMP[step]})`;
}

/** @param {Axis} axis @param {Bin} bin */
const isGroup = (axis, bin) => axis.grouped && !bin.singled_out;

/** @param {Axis} axis */
function names(axis) {
  const short = labels(axis.bins.map((bin) => (isGroup(axis, bin) ? (bin.group ?? "(none)") : bin.first)));
  return axis.bins.map((bin, index) => {
    const more = (isGroup(axis, bin) ? bin.groups : bin.count) - 1;
    return more ? `${short[index]} +${more}` : short[index];
  });
}

/** Whether the headings fit side by side, with half of the window to share. @param {string[]} headings */
const fitLevel = (headings) =>
  headings.length * Math.max(...headings.map(({ length }) => length + 1)) * LETTER_PX <= innerWidth / 2;

/** @param {Side} side @param {Bin} bin */
function members(side, { first, last, count: size, group, groups }) {
  const who = size === 1 ? first : `${count(size, side)}, ${first} to ${last}`;
  return group === null ? who : `${who} (${group}${groups > 1 ? ` and ${groups - 1} more` : ""})`;
}

/** @param {Block | null} block @param {Metric} metric @param {boolean} isPair */
function figures(block, metric, isPair) {
  if (!block) return ["A machine and itself"];
  const { prediction, lowest, highest, failure_rate, measured, sampled } = block;
  const spread = `median of ${sampled ? "a sample of the" : "the"} pairs, from ${number(lowest)} to ${number(highest)}`;
  const basis = isPair
    ? measured
      ? "measured"
      : "not measured"
    : `${spread}; ${percent(measured)} measured`;
  return [
    `${amount(prediction, metric)}, ${basis}`,
    ...(failure_rate > 0 ? [`${percent(failure_rate)} of probes fail`] : []),
  ];
}

/**
 * @param {Replies["matrix"]} view @param {Metric} metric
 * @param {(chosen: Partial<Record<Side, Bin[]>>) => void} open is given the bins that the reader chose
 */
export function grid({ users, services, blocks }, metric, open) {
  const present = blocks.flat().filter((block) => block !== null);
  const sorted = present.map((block) => block.prediction).sort((a, b) => a - b);
  // A few strays would leave the rest in one colour.
  const values = scale([0.01, 0.5, 0.99].map((level) => sorted[Math.floor(level * sorted.length)] ?? 0));
  const hasFigures = (users.grouped && services.grouped) || services.bins.length <= MOST_FIGURES;
  const hasDots =
    !hasFigures && present.reduce((sum, block) => sum + block.measured, 0) < NEARLY_ALL * present.length;
  const higherIsBetter = metric.better === "higher";

  /** @param {Block | null} block @param {boolean} picked */
  const cell = (block, picked) => {
    const place = Math.max(0, Math.min(1, values.place(block?.prediction ?? 0)));
    const [badness, failing] = [higherIsBetter ? 1 - place : place, block?.failure_rate ?? 0];
    const look =
      failing >= MOST_FAIL
        ? "dead"
        : `${badness > 0.58 ? "dark" : ""} ${failing >= SOME_FAIL ? "flaky" : ""}`;
    const dot = hasDots ? Math.sqrt(block?.measured ?? 0) : 0;
    const style = block ? `--colour:${colour(badness)};--failing:${percent(failing)};--dot:${dot}` : "";
    const text = failing >= MOST_FAIL ? "×" : block && hasFigures ? number(block.prediction) : "";
    return html`<td class=${block ? look : "self"} aria-selected=${picked} .style=${style}>${text}</td>`;
  };
  /** @param {Axis} axis @param {number} index */
  const marks = (axis, index) =>
    `${axis.bins[index].at_fault ? "at-fault" : ""} ${axis.found === index ? "found" : ""}`;
  const width = `width:${100 / services.bins.length}%`;
  const headings = names(services);
  const columns = headings.map(
    (name, index) =>
      html`<th scope="col" class=${marks(services, index)} .style=${width}><span>${name}</span></th>`,
  );
  const rows = names(users).map((name, row) => {
    const cells = blocks[row].map((block, column) =>
      cell(block, row === users.found && column === services.found),
    );
    return html`<tr><th scope="row" class=${marks(users, row)}>${name}</th>${cells}</tr>`;
  });

  const on = pointing({
    describe(row, column) {
      const [user, service] = [users.bins[row], services.bins[column]];
      const isPair = user?.count === 1 && service?.count === 1;
      return [
        ...(user ? [`From ${members("user", user)}`] : []),
        ...(service ? [`To ${members("service", service)}`] : []),
        ...(user && service ? figures(blocks[row][column], metric, isPair) : []),
      ];
    },
    choose: (rows, columns) =>
      open({ user: rows && users.bins.slice(...rows), service: columns && services.bins.slice(...columns) }),
  });
  const ramp = `background:linear-gradient(${higherIsBetter ? 270 : 90}deg,${RAMP})`;
  const look = `${hasFigures ? "figures" : ""} ${fitLevel(headings) ? "" : "upright"}`;
  return html`
    <div class="scrolls" tabindex="-1">
      <table class="grid ${look}" role="grid" tabindex="0" aria-label="Users as rows, services as columns"
        @pointerdown=${on.press} @pointerover=${on.hover} @pointerleave=${on.leave} @click=${on.click}
        @keydown=${on.key} @focus=${on.focus} @blur=${on.leave}>
        <tr><th class="corner"></th>${columns}</tr>
        ${rows}
      </table>
    </div>
    <p class="legend note">
      <span>${number(values.low)}<i class="ramp" .style=${ramp}></i>${amount(values.high, metric)}</span>
      ${present.some((block) => block.failure_rate >= SOME_FAIL) ? failureKey : ""}
      ${hasDots ? html`<span>● measured</span>` : ""}
      <span>Click or Enter opens a block; dragging zooms</span>
    </p>`;
}
