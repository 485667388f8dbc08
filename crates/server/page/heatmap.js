// The heat map. The server cuts any part of the matrix into a few thousand blocks.

import { ask, byId, count, element, length, loader, number, percent, scale } from "./common.js";

const SIDES = ["users", "services"];
const RAMP = [[247, 251, 214], [186, 228, 185], [104, 195, 190], [44, 148, 190], [37, 88, 162], [16, 36, 96]];
const SHORTEST_DRAG = 6;
const ZOOM = 3;

const plot = byId("plot");
const canvas = plot.querySelector("canvas");
/** The positions asked for on each side; without `to`, all of them. */
const ranges = { users: {}, services: {} };
/** The last reply, and the position on each side that was last clicked. */
let view, focus;
/** Kept while zooming, so that a colour keeps its meaning. */
let colours;

const rgb = (channels) => `rgb(${channels.join(" ")})`;
const extent = ({ bins }) => ({ from: bins[0].from, to: bins.at(-1).to });
const isWhole = (axis) => extent(axis).from === 0 && extent(axis).to === axis.total;
const size = ({ from, to }) => to - from;

function colour(share) {
  const step = Math.min(RAMP.length - 2, Math.floor(share * (RAMP.length - 1)));
  const part = share * (RAMP.length - 1) - step;
  return rgb(RAMP[step].map((channel, i) => Math.round(channel + part * (RAMP[step + 1][i] - channel))));
}

/** Where a position lies along its axis, from 0 to 1. Bins are drawn equally wide. */
function along({ bins }, position) {
  const index = bins.findLastIndex((bin) => bin.from <= position);
  return (index + (position - bins[index].from) / size(bins[index])) / bins.length;
}

function paint() {
  const context = canvas.getContext("2d");
  canvas.width = plot.clientWidth * devicePixelRatio;
  canvas.height = plot.clientHeight * devicePixelRatio;
  const columns = view.services.bins.length;
  const [width, height] = [canvas.width / columns, canvas.height / view.users.bins.length];
  view.prediction.forEach((value, i) => {
    const [x, y] = [(i % columns) * width, Math.floor(i / columns) * height];
    context.fillStyle = colour(colours(value));
    context.fillRect(Math.floor(x), Math.floor(y), Math.ceil(width) + 1, Math.ceil(height) + 1);
    if (view.measured[i] > 0) {
      const radius = 0.34 * Math.min(width, height, 24 * devicePixelRatio) * Math.sqrt(view.measured[i]);
      context.fillStyle = colours(value) > 0.6 ? "#fffc" : "#1b2437c0";
      context.beginPath();
      context.arc(x + width / 2, y + height / 2, radius, 0, 2 * Math.PI);
      context.fill();
    }
  });
}

/** Names the groups along an axis, or the ids where there is room for each. */
function label(side) {
  const axis = view[side];
  const [start, span, room, needed] = side === "users"
    ? ["top", "height", plot.clientHeight, 11]
    : ["left", "width", plot.clientWidth, 30];
  const single = axis.bins.every((bin) => size(bin) === 1) && room / axis.bins.length >= needed;
  const bands = (single ? axis.bins : axis.groups).map((band) => {
    const [from, to] = [along(axis, band.from), along(axis, band.to)];
    const text = single ? band.id : (band.group ?? "(none)");
    return element("button", {
      title: single ? text : `${text}: ${count(size(band))} ${side}`,
      style: { [start]: length(from), [span]: length(to - from) },
      onclick: () => zoomTo({ [side]: { from: band.from, to: band.to } }),
    }, (to - from) * room >= needed ? text : "");
  });
  byId(`${side}-bands`).replaceChildren(...bands);
}

/** Lays a box over the blocks between two corners, each a bin of either side. */
function cover(box, a, b) {
  const [[top, height], [left, width]] = SIDES.map((side) => {
    const bins = view[side].bins.length;
    return [Math.min(a[side], b[side]) / bins, (Math.abs(a[side] - b[side]) + 1) / bins].map(length);
  });
  Object.assign(box.style, { top, height, left, width });
  box.hidden = false;
}

const bySide = (make) => Object.fromEntries(SIDES.map((side) => [side, make(side)]));

function mark() {
  const block = bySide((side) => view[side].bins.findIndex((bin) => focus?.[side] >= bin.from && focus[side] < bin.to));
  byId("marker").hidden = true;
  if (block.users >= 0 && block.services >= 0) cover(byId("marker"), block, block);
}

function draw() {
  if (!view) return;
  paint();
  SIDES.forEach(label);
  mark();
}

function show(reply) {
  if (!reply) return;
  view = reply;
  const whole = SIDES.every((side) => isWhole(view[side]));
  if (whole || !colours) {
    const sorted = view.prediction.toSorted((a, b) => a - b);
    colours = scale(...[0.01, 0.99].map((level) => sorted[Math.floor(level * sorted.length)]));
  }
  byId("scale-low").textContent = number(colours.low);
  byId("scale-high").textContent = number(colours.high);
  const shown = SIDES.map((side) => size(extent(view[side])));
  byId("extent").textContent = `${count(shown[0])} users × ${count(shown[1])} services`;
  byId("zoom-out").disabled = byId("zoom-reset").disabled = whole;
  draw();
}

export const loadMap = loader("matrix", () => {
  return ask("v1/matrix", bySide((side) => ({ ...ranges[side], group_by: byId(`${side}-group`).value || null })));
}, show);

function zoomTo(wanted) {
  Object.assign(ranges, wanted);
  return loadMap();
}

function zoomBy(factor) {
  zoomTo(bySide((side) => {
    const { from, to } = extent(view[side]);
    const middle = focus?.[side] >= from && focus[side] < to ? focus[side] : (from + to) / 2;
    const width = Math.min(view[side].total, Math.max(8, Math.round((to - from) / factor)));
    const start = Math.max(0, Math.min(view[side].total - width, Math.round(middle - width / 2)));
    return { from: start, to: start + width };
  }));
}

export function resetMap() {
  focus = undefined;
  return zoomTo(bySide(() => ({})));
}

export function clearMarker() {
  focus = undefined;
  if (view) mark();
}

/** The first user of the map. */
export const firstUser = () => view?.users.bins[0].id;

function blockAt(event) {
  const box = plot.getBoundingClientRect();
  const shares = { users: (event.clientY - box.top) / box.height, services: (event.clientX - box.left) / box.width };
  return bySide((side) => {
    const bins = view[side].bins.length;
    return Math.max(0, Math.min(bins - 1, Math.floor(shares[side] * bins)));
  });
}

function describe(event) {
  const block = blockAt(event);
  const bins = SIDES.map((side) => view[side].bins[block[side]]);
  const index = block.users * view.services.bins.length + block.services;
  const names = bins.map((bin, i) => {
    const who = size(bin) === 1 ? bin.id : `${count(size(bin))} ${SIDES[i]}, such as ${bin.id}`;
    return bin.group === null ? who : `${who} (${bin.group})`;
  });
  const share = view.measured[index];
  const basis = bins.every((bin) => size(bin) === 1) ? (share ? "measured" : "inferred") : `${percent(share)} measured`;
  const tip = byId("tip");
  const lines = [...names, `${number(view.prediction[index])}, ${basis}`];
  tip.replaceChildren(...lines.map((line) => element("div", {}, line)));
  tip.hidden = false;
  const flip = event.offsetX > plot.clientWidth / 2;
  tip.style.left = `${event.offsetX + (flip ? -tip.offsetWidth - 14 : 14)}px`;
  tip.style.top = `${event.offsetY + 14}px`;
}

/** `pick` is called with the user and the service of a click. */
export function startMap(pick) {
  byId("scale").querySelector("i").style.background = `linear-gradient(90deg, ${RAMP.map(rgb)})`;
  let pressed;
  const dragged = (event) => Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) >= SHORTEST_DRAG;
  plot.onpointerdown = (event) => {
    if (!view || event.button !== 0) return;
    pressed = event;
    plot.setPointerCapture(event.pointerId);
  };
  plot.onpointermove = (event) => {
    if (pressed && dragged(event)) cover(byId("brush"), blockAt(pressed), blockAt(event));
    if (view) describe(event);
  };
  plot.onpointerleave = () => (byId("tip").hidden = true);
  plot.onpointerup = (event) => {
    if (!pressed) return;
    const [a, b] = [blockAt(pressed), blockAt(event)];
    const bin = (side, choose) => view[side].bins[choose(a[side], b[side])];
    if (dragged(event)) {
      zoomTo(bySide((side) => ({ from: bin(side, Math.min).from, to: bin(side, Math.max).to })));
    } else {
      const bins = bySide((side) => bin(side, Math.min));
      pick(bins.users.id, bins.services.id);
      focus = bySide((side) => Math.floor((bins[side].from + bins[side].to) / 2));
      mark();
    }
  };
  plot.onlostpointercapture = () => {
    pressed = undefined;
    byId("brush").hidden = true;
  };
  byId("zoom-in").onclick = () => view && zoomBy(ZOOM);
  byId("zoom-out").onclick = () => view && zoomBy(1 / ZOOM);
  byId("zoom-reset").onclick = () => zoomTo(bySide(() => ({})));
  for (const side of SIDES) byId(`${side}-group`).onchange = resetMap;
  new ResizeObserver(draw).observe(plot);
}
