// The frame of the page, and which views answer each question.

import { current, go } from "./address.js";
import { count, duration, sentence } from "./format.js";
import { pageOf, size } from "./model.js";
import { show } from "./screen.js";
import { ask, beginDrawing, oldestAnswer, REFRESH_MS, refresh } from "./server.js";
import { html } from "./vendor/lit-html.js";
import { directionChoice, link, select } from "./views/controls.js";
import { firstSteps } from "./views/first-steps.js";
import { history, incidents, lastingCount } from "./views/incidents.js";
import { map } from "./views/map.js";
import { pair } from "./views/pair.js";
import { place } from "./views/place.js";
import { plan } from "./views/plan.js";
import { ranking } from "./views/ranking.js";
import { signInForm } from "./views/sign-in.js";

/** @type {{ name?: string, title: string, parts: ((page: Page) => unknown)[] }[]} */
const TABS = [
  { title: "What is wrong", parts: [incidents, map, pair, history] },
  { name: "ranking", title: "Where to go", parts: [ranking, pair] },
  { name: "place", title: "Where to place", parts: [place, pair] },
  { name: "plan", title: "What to measure", parts: [plan, pair] },
];

/** Ticks by itself, so that the page is not drawn every second. */
const age = Object.assign(document.createElement("span"), { id: "age" });

function showAge() {
  const elapsed = Date.now() - oldestAnswer();
  age.textContent = Number.isFinite(elapsed) ? `Updated ${duration(elapsed)} ago` : "";
  age.classList.toggle("old", elapsed > 3 * REFRESH_MS);
}

/** @param {Page} page */
function metricChoice({ model: { metrics }, metric }) {
  const names = metrics.map(({ name }) => name);
  const options = names.map((name) => /** @type {const} */ ([name, name]));
  return html`
    ${names.length > 1 ? select("Metric", options, metric.name, (name) => go({ metric: name })) : ""}
    ${metrics[names.indexOf(metric.name)].better ? "" : directionChoice(metric)}`;
}

/** @param {Model} model */
function summary(model) {
  return [
    count(size(model, "user"), "user"),
    count(size(model, "service"), "service"),
    count(model.measurements, "measurement"),
    `model ${model.model}`,
  ].join(" · ");
}

/** @param {{ controls?: unknown, notice?: string, main?: unknown, facts?: string }} parts */
const frame = ({ controls, notice, main, facts }) => html`
  <header>
    <h1><img src="icon.svg" alt="" width="20" height="20">qoscast</h1>
    ${controls}
    <div class="freshness">${age}<button @click=${() => refresh(true)}>Refresh</button></div>
  </header>
  <p id="notice" role="alert" ?hidden=${!notice}>${notice}</p>
  <main>${main}</main>
  <footer><span>${facts}</span><a href="openapi.json">API</a><a href="vendor/LICENSE">Licence of lit-html</a></footer>`;

function whole() {
  beginDrawing();
  queueMicrotask(showAge);
  document.title = "qoscast";
  const { reply: model, error } = ask("model");
  if (error?.status === 401) return frame({ main: signInForm() });
  const trouble =
    error && `${sentence(error.message)} ${model ? "These are its last answers. " : ""}Trying again.`;
  if (!model) return frame({ notice: trouble });
  if (model.file_digest === null) return frame({ notice: trouble, main: firstSteps() });

  const page = pageOf(current(), model);
  const open = TABS.find(({ name }) => name === page.state.view) ?? TABS[0];
  const lasting = lastingCount(page);
  document.title = `${lasting ? `(${lasting}) ` : ""}${open.title} · qoscast`;
  const tabs = TABS.map((tab) => {
    const badge = tab === TABS[0] && lasting ? html` <span class="badge failing">${lasting}</span>` : "";
    return link({ view: tab.name }, html`${tab.title}${badge}`, tab === open);
  });
  return frame({
    controls: html`<nav>${tabs}</nav><div class="fields">${metricChoice(page)}</div>`,
    notice: trouble ?? (model.refit_due ? sentence(`a refit is due: ${model.refit_due}`) : ""),
    main: open.parts.map((part) => part(page)),
    facts: summary(model),
  });
}

const refreshIfSeen = () => document.hidden || refresh(false);
setInterval(refreshIfSeen, REFRESH_MS);
document.addEventListener("visibilitychange", refreshIfSeen);
addEventListener("online", refreshIfSeen);
setInterval(showAge, 1000);
show(whole);
