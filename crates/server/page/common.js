// Requests, elements and numbers. Data reaches the page only as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export async function ask(path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
  });
  const reply = await response.json();
  if (!response.ok) {
    const message = reply.field ? `${reply.field}: ${reply.error}` : reply.error;
    throw Object.assign(new Error(message), { status: response.status });
  }
  return reply;
}

/** A function that loads and shows a card. A reply that a later call has overtaken is dropped. */
export function loader(id, load, show) {
  const card = byId(id);
  let latest = 0;
  return async () => {
    const turn = ++latest;
    card.ariaBusy = "true";
    const outcome = await load().then((reply) => ({ reply }), (error) => ({ error }));
    if (turn !== latest) return;
    card.querySelector(".error").textContent = outcome.error?.message ?? "";
    card.ariaBusy = "false";
    show(outcome.reply);
  };
}

export function element(tag, { style, ...properties } = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

export const number = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
export const count = (value) => value.toLocaleString("en");
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const length = (share) => `${100 * share}%`;

/** Maps `low..high` onto 0..1, by logarithm where the range is wide. */
export function scale(low, high) {
  const log = low > 0 && high > 8 * low;
  const bend = log ? Math.log : (value) => value;
  const [from, span] = [bend(low), bend(high) - bend(low)];
  const place = (value) => (span > 0 ? Math.min(1, Math.max(0, (bend(value) - from) / span)) : 0.5);
  return Object.assign(place, { low, high, log });
}
