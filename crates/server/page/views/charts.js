// The two charts of a pair. Their scales hold every dot, so none is moved to fit.

import { amount, isDate, moment, number, timeValue, withUnit } from "../format.js";
import { scale } from "../scale.js";
import { html, svg } from "../vendor/lit-html.js";

const [WIDTH, HEIGHT] = [380, 200];
const [LEFT, RIGHT, TOP, BOTTOM] = [46, WIDTH - 14, 20, HEIGHT - 32];
/** The room between two periods, and the least width of one. */
const [BREAK, NARROWEST] = [14, 64];

/** @param {number} share */
const up = (share) => BOTTOM - share * (BOTTOM - TOP);

/** @param {number} y @param {string} text */
const level = (y, text) => svg`
  <line class="rule" x1=${LEFT} x2=${RIGHT} y1=${y} y2=${y} />
  <text x=${LEFT - 6} y=${y + 4} text-anchor="end">${text}</text>`;

/** @param {string} id @param {string} caption @param {unknown} shapes */
const chart = (id, caption, shapes) => html`
  <figure id=${id}>
    <figcaption>${caption}</figcaption>
    <svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label=${caption}>${shapes}</svg>
  </figure>`;

/** @param {Replies["pair"]} pair */
const otherValues = ({ samples, slo }) => [
  ...samples.flatMap(({ value }) => value ?? []),
  ...(slo ? [slo.limit] : []),
];

/** The chance that a probe succeeds and is as good as each value. @param {Replies["pair"]} pair @param {Metric} metric */
export function chanceChart(pair, metric) {
  const { percentiles, samples, slo } = pair;
  const values = scale([...percentiles, ...otherValues(pair)]);
  const x = (/** @type {number} */ value) => LEFT + values.place(value) * (RIGHT - LEFT);
  const higher = metric.better === "higher";
  const y = (/** @type {number} */ below) =>
    up((1 - (pair.failure_rate ?? 0)) * (higher ? 1 - below : below));
  const curve = [
    [LEFT, y(0)],
    ...percentiles.map((value, index) => [x(value), y((index + 1) / 100)]),
    [RIGHT, y(1)],
  ];
  const shapes = svg`
    ${[0, 0.5, 1].map((chance) => level(up(chance), `${100 * chance}%`))}
    ${values.ticks().map((value) => svg`<text x=${x(value)} y=${BOTTOM + 17} text-anchor="middle">${number(value)}</text>`)}
    <polygon class="area" points=${[[LEFT, BOTTOM], ...curve, [RIGHT, BOTTOM]].join(" ")} />
    <polyline class="curve" points=${curve.join(" ")} />
    ${samples.map(({ value }) => (value === null ? "" : svg`<circle class="sample" cx=${x(value)} cy=${BOTTOM} r="2.5" />`))}
    ${
      slo &&
      svg`<line class="slo" x1=${x(slo.limit)} x2=${x(slo.limit)} y1=${TOP} y2=${BOTTOM} />
        <circle class="slo" cx=${x(slo.limit)} cy=${up(slo.chance)} r="3.5" />
        <text class="slo" x=${x(slo.limit)} y=${TOP - 6} text-anchor="middle">SLO</text>`
    }`;
  return chart(
    "chance",
    withUnit(`Chance of an answer at ${higher ? "or above" : "or below"} each value`, metric),
    shapes,
  );
}

/** Lays the periods side by side, each with a scale of its own. @param {Replies["pair"]["periods"]} periods */
function panels(periods) {
  const ends = periods.map((points) =>
    [points[0], points[points.length - 1]].map(({ time }) => timeValue(time)),
  );
  const total = ends.reduce((sum, [first, last]) => sum + last - first, 0);
  const spare = RIGHT - LEFT + BREAK - periods.length * (NARROWEST + BREAK);
  let next = LEFT;
  return periods.map((points, index) => {
    const [[first, last], left] = [ends[index], next];
    const width = NARROWEST + spare * (total ? (last - first) / total : 1 / periods.length);
    next += width + BREAK;
    const x = (/** @type {string} */ time) =>
      left + width * (last > first ? (timeValue(time) - first) / (last - first) : 0.5);
    return {
      points,
      left,
      width,
      x,
      holds: (/** @type {string} */ time) => first <= timeValue(time) && timeValue(time) <= last,
    };
  });
}

/** @param {string} time @param {number} x @param {string} anchor */
function timeLabel(time, x, anchor) {
  const lines = isDate(time) ? [time.slice(11, 19), time.slice(0, 10)] : [moment(time)];
  return lines.map(
    (line, row) => svg`<text x=${x} y=${BOTTOM + 17 + 12 * row} text-anchor=${anchor}>${line}</text>`,
  );
}

/** @param {Replies["pair"]} pair @param {Metric} metric */
export function timeChart(pair, metric) {
  const { periods, samples, slo } = pair;
  if (!periods.length) return "";
  const values = scale([
    ...periods.flat().flatMap((point) => [point["q0.1"], point["q0.9"]]),
    ...otherValues(pair),
  ]);
  const y = (/** @type {number} */ value) => up(values.place(value));
  const drawn = panels(periods).map(({ points, left, width, x, holds }) => {
    /** @param {keyof Interval} field */
    const line = (field) =>
      points.length > 1
        ? points.map((point) => [x(point.time), y(point[field])])
        : [left, left + width].map((end) => [end, y(points[0][field])]);
    const dots = samples.map(({ time, value }) => {
      if (!time || !holds(time)) return "";
      return value === null
        ? svg`<text class="failed" x=${x(time)} y=${TOP - 6} text-anchor="middle">×<title>failed, ${moment(time)}</title></text>`
        : svg`<circle class="sample" cx=${x(time)} cy=${y(value)} r=${samples.length > 200 ? 1.3 : 2.5}>
            <title>${amount(value, metric)}, ${moment(time)}</title></circle>`;
    });
    const [first, last] = [points[0].time, points[points.length - 1].time];
    return svg`
      <polygon class="area" points=${[...line("q0.1"), ...line("q0.9").reverse()].join(" ")} />
      <polyline class="curve" points=${line("prediction").join(" ")} />
      ${dots}
      <line class="axis" x1=${left} x2=${left + width} y1=${BOTTOM + 4} y2=${BOTTOM + 4} />
      ${width > 2.2 * NARROWEST && first !== last ? timeLabel(first, left, "start") : ""}
      ${first === last ? timeLabel(last, left + width / 2, "middle") : timeLabel(last, left + width, "end")}`;
  });
  const shapes = svg`
    ${values.ticks().map((value) => level(y(value), number(value)))}
    ${drawn}
    ${slo && svg`<line class="slo" x1=${LEFT} x2=${RIGHT} y1=${y(slo.limit)} y2=${y(slo.limit)} />`}`;
  const zone = isDate(periods[0][0].time) ? ", in UTC" : "";
  return chart("course", `${withUnit("Probes, median and 80% interval", metric)}${zone}`, shapes);
}
