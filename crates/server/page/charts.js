// The two charts of a pair.

import { number, scale } from "./common.js";

const HEIGHT = 190;
const MARGIN = { left: 44, right: 14, top: 14, bottom: 22 };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** About four round values within a scale. */
function ticks({ low, high, log }) {
  if (high <= low) return [low];
  const power = (value) => Math.floor(Math.log10(value));
  const from = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);
  if (log) {
    const digits = high / low > 500 ? [1] : high / low > 40 ? [1, 3] : [1, 2, 5];
    const round = from(power(low), power(high)).flatMap((p) => digits.map((digit) => digit * 10 ** p));
    return round.filter((value) => value >= low && value <= high);
  }
  const rough = (high - low) / 5;
  const step = [1, 2, 5, 10].map((digit) => digit * 10 ** power(rough)).find((size) => size >= rough);
  return from(Math.ceil(low / step), Math.floor(high / step)).map((i) => i * step);
}

/** An empty chart with its axes. `across` and `up` are scales; labels are [value, text]. */
function frame(parent, across, up, acrossLabels, upLabels) {
  const width = parent.clientWidth;
  const x = (value) => MARGIN.left + across(value) * (width - MARGIN.left - MARGIN.right);
  const y = (value) => HEIGHT - MARGIN.bottom - up(value) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const svg = shape("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img" });
  for (const [value, text] of upLabels) {
    svg.append(
      shape("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(value), y2: y(value) }),
      shape("text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, text),
    );
  }
  for (const [value, text] of acrossLabels) {
    const anchor = ["start", "end"][across(value)] ?? "middle";
    svg.append(shape("text", { x: x(value), y: HEIGHT - 6, "text-anchor": anchor }, text));
  }
  parent.replaceChildren(svg);
  const add = (tag, attributes, ...children) => svg.append(shape(tag, attributes, ...children));
  const points = (list) => list.map(([a, b]) => `${x(a)},${y(b)}`).join(" ");
  return { x, y, add, points };
}

const labelled = (values) => ticks(values).map((value) => [value, number(value)]);

export function drawDistribution(parent, { percentiles, samples }, slo) {
  const values = scale(percentiles[0], percentiles.at(-1));
  const chances = [0, 0.5, 1].map((chance) => [chance, `${100 * chance}%`]);
  const { x, y, add, points } = frame(parent, values, scale(0, 1), labelled(values), chances);
  const curve = percentiles.map((value, i) => [value, (i + 1) / 100]);
  add("polygon", { class: "area", points: points([[values.low, 0], ...curve, [values.high, 0]]) });
  add("polyline", { class: "curve", points: points(curve) });
  for (const { value } of samples) {
    if (value !== null) add("circle", { class: "sample", cx: x(value), cy: y(0), r: 2.5 });
  }
  if (slo >= values.low && slo <= values.high) {
    add("line", { class: "slo", x1: x(slo), x2: x(slo), y1: y(0), y2: y(1) });
    add("text", { class: "slo", x: x(slo), y: y(1) - 4, "text-anchor": "middle" }, "SLO");
  }
}

export function drawCourse(parent, { course, samples }) {
  const dated = course[0].time.includes("T");
  const at = ({ time }) => (dated ? Date.parse(time) : Number(time)) - first;
  const first = dated ? Date.parse(course[0].time) : Number(course[0].time);
  const measured = samples.map(({ value }) => value).filter((value) => value !== null);
  const all = [...course.flatMap((point) => [point["q0.1"], point["q0.9"]]), ...measured];
  const values = scale(0.9 * Math.min(...all), 1.1 * Math.max(...all));
  const name = ({ time }) => (dated ? `${time.slice(0, 16).replace("T", " ")} UTC` : `slice ${time}`);
  const ends = [course[0], course.at(-1)].map((point) => [at(point), name(point)]);
  const { x, y, add, points } = frame(parent, scale(0, at(course.at(-1))), values, ends, labelled(values));
  const line = (field) => course.map((point) => [at(point), point[field]]);
  add("polygon", { class: "area", points: points([...line("q0.1"), ...line("q0.9").reverse()]) });
  add("polyline", { class: "curve", points: points(line("prediction")) });
  for (const sample of samples) {
    const failed = sample.value === null;
    const [cx, cy] = [x(at(sample)), y(failed ? values.high : sample.value)];
    add(failed ? "text" : "circle", failed
      ? { class: "failed", x: cx, y: cy, "text-anchor": "middle" }
      : { class: "sample", cx, cy, r: 2.5 }, failed ? "×" : "");
  }
}
