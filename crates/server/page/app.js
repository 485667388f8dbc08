// The page: what is picked, and the cards that follow it.

import { drawCourse, drawDistribution } from "./charts.js";
import { ask, byId, count, element, length, loader, number, percent, scale } from "./common.js";
import { clearMarker, firstUser, loadMap, resetMap, startMap } from "./heatmap.js";

const RANKED = 15;
const PLANNED = 8;
/** Attributes that make good groups, best first. */
const GROUPINGS = [/country/i, /region|province|zone/i, /isp|provider|network/i, /city/i];

const [user, service, slo, better] = ["user", "service", "slo", "better"].map(byId);
let model, pair;

const cell = (className, ...children) => element("td", { className }, ...children);
const idCell = (id) => element("td", { className: "id", title: id }, id);
const basisCell = (basis) => cell("", element("span", { className: `basis ${basis}` }, basis));

function row(forUser, forService, ...cells) {
  const choose = () => pick(forUser, forService);
  const onkeydown = (event) => event.key === "Enter" && choose();
  const made = element("tr", { tabIndex: 0, onclick: choose, onkeydown }, ...cells);
  Object.assign(made.dataset, { user: forUser, service: forService });
  return made;
}

function highlight() {
  for (const line of document.querySelectorAll("tbody tr")) {
    line.classList.toggle("picked", line.dataset.user === user.value && line.dataset.service === service.value);
  }
}

function fill(id, rows, notices = []) {
  byId(id).querySelector("tbody").replaceChildren(...rows);
  byId(id).querySelector("p.note").textContent = notices.join(" ");
  highlight();
}

function rank(limit) {
  const request = { user: user.value, top: RANKED, slo: limit || null, better: better.value || null };
  return ask("v1/recommend", request);
}

const loadRanking = loader("ranking", async () => {
  // The first SLO is one that the listed services meet with differing chances.
  if (!slo.dataset.set) {
    const last = (await rank()).recommendations.at(-1);
    const edge = last?.[better.value === "lower" ? "q0.9" : "q0.1"];
    slo.value = edge === undefined ? "" : Number(edge.toPrecision(2));
    slo.dataset.set = "yes";
  }
  const limit = slo.value.trim();
  return { ...(await rank(limit)), limit };
}, (reply) => {
  const list = reply?.recommendations ?? [];
  const place = scale(Math.min(...list.map((one) => one["q0.1"])), Math.max(...list.map((one) => one["q0.9"])));
  const rows = list.map((one) => {
    const [low, high] = [one["q0.1"], one["q0.9"]];
    const range = element("div", { className: "range" },
      element("i", { style: { left: length(place(low)), width: length(place(high) - place(low)) } }),
      element("i", { style: { left: length(place(one.prediction)) } }));
    return row(one.user, one.service, idCell(one.service), cell("number", number(one.prediction)), cell("", range),
      cell("note", `${number(low)} – ${number(high)}`), cell("number", reply.limit ? percent(one.score) : "–"),
      basisCell(one.basis));
  });
  fill("ranking", rows, reply?.notices);
  if (!service.value && list.length) pick(user.value, list[0].service);
});

function drawPair() {
  byId("charts").hidden = !pair;
  if (!pair) return;
  byId("course").hidden = pair.course.length < 2;
  drawDistribution(byId("distribution").lastElementChild, pair, slo.value ? Number(slo.value) : NaN);
  if (pair.course.length >= 2) drawCourse(byId("course").lastElementChild, pair);
}

const loadPair = loader("pair", async () => {
  return service.value ? ask("v1/pair", { user: user.value, service: service.value }) : undefined;
}, (reply) => {
  pair = reply;
  byId("pair-title").textContent = `${user.value} → ${service.value}`;
  const at = (level) => number(pair.percentiles[level - 1]);
  byId("pair-summary").textContent = !pair ? "" : [
    `median ${at(50)}`,
    `80% interval ${at(10)} – ${at(90)}`,
    pair.samples.length ? `${count(pair.samples.length)} measured, shown as dots` : `not measured: ${pair.basis}`,
    ...(pair.failure_rate === null ? [] : [`${percent(pair.failure_rate)} of probes fail`]),
  ].join(" · ");
  drawPair();
});

const loadPlan = loader("plan", () => ask("v1/plan", { budget: PLANNED }), (reply) => {
  const rows = (reply?.probes ?? []).map((probe) => row(probe.user, probe.service, idCell(probe.user),
    idCell(probe.service), cell("number", number(probe.prediction)), cell("number", number(probe.gain)),
    basisCell(probe.basis)));
  fill("plan", rows, reply?.notices);
});

function pick(newUser, newService, userChanged = newUser !== user.value) {
  [user.value, service.value] = [newUser, newService];
  clearMarker();
  highlight();
  if (userChanged) loadRanking();
  loadPair();
}

function offerGroups(side, attributes) {
  const select = byId(`${side}-group`);
  const usual = GROUPINGS.map((pattern) => attributes.find((name) => pattern.test(name))).find(Boolean);
  const chosen = select.options.length ? select.value : (usual ?? attributes[0]);
  select.replaceChildren(new Option("(nothing)", ""), ...attributes.map((name) => new Option(name, name)));
  select.value = attributes.includes(chosen) ? chosen : "";
  select.parentElement.hidden = attributes.length === 0;
}

async function start() {
  const before = model;
  try {
    model = await ask("v1/model");
  } catch (error) {
    const locked = error.status === 401;
    byId("login").hidden = !locked;
    const refusal = sessionStorage.getItem("token") ? "That token was refused." : "";
    byId("notice").textContent = locked ? refusal : error.message;
    sessionStorage.removeItem("token");
    return;
  }
  byId("login").hidden = true;
  document.querySelector("main").hidden = false;
  const sizes = {
    users: model.users + model.unmeasured_users,
    services: model.services + model.unmeasured_services,
    measurements: model.measurements,
  };
  if (model.time_slices) sizes["time slices"] = model.time_slices;
  const facts = Object.entries(sizes).map(([name, size]) => `${count(size)} ${name}`);
  byId("summary").textContent = [model.model, ...facts].join(" · ");
  byId("notice").textContent = model.refit_due ? `A refit is due: ${model.refit_due}.` : "";
  const { value } = model.columns;
  const unit = model.unit && !value.includes(model.unit) ? ` (${model.unit})` : "";
  byId("matrix-title").textContent = `Predicted ${value}${unit}`;
  better.value ||= model.better ?? "";
  offerGroups("users", model.user_attributes);
  offerGroups("services", model.service_attributes);

  await (before?.file_digest === model.file_digest ? loadMap() : resetMap());
  pick(user.value || (firstUser() ?? ""), service.value, true);
  loadPlan();
}

for (const [side, input] of Object.entries({ user, service })) {
  input.onchange = () => pick(user.value, service.value, side === "user");
  input.oninput = async () => {
    const typed = input.value;
    const found = await ask("v1/ids", { [side]: typed });
    if (typed === input.value) input.list.replaceChildren(...found[`${side}s`].map((id) => new Option(id)));
  };
}
slo.onchange = better.onchange = () => {
  if (slo.value) slo.dataset.set = "yes";
  loadRanking();
  drawPair();
};
byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  start();
};
byId("refresh").onclick = start;
addEventListener("resize", drawPair);
startMap(pick);
start();
