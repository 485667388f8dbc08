// Questions to the server, their latest answers, and the token.

import { redraw } from "./screen.js";

export const REFRESH_MS = 10_000;
const TIMEOUT_MS = 120_000;
/** A question is not repeated until so many times its own duration have passed. */
const REST = 10;

/** Why there is no answer, in words for the reader. */
export class Failure extends Error {
  /** @param {string} message @param {number} status 0 without a reply @param {string | null} field */
  constructor(message, status = 0, field = null) {
    super(message);
    this.status = status;
    this.field = field;
  }

  /** Whether the question itself may be sound. */
  get isOutage() {
    return this.status < 400 || this.status >= 500 || this.status === 429;
  }
}

/**
 * @typedef {Answer<any> & { question: string, asking?: AbortController, answered?: number, next: number }} Slot
 * @type {Map<string, Slot>}
 */
const slots = new Map();
/** The slots that the latest drawing used. @type {Set<Slot>} */
const shown = new Set();
/** The slots to ask again when they are next drawn. @type {Set<Slot>} */
const due = new Set();

export const hasToken = () => sessionStorage.getItem("token") !== null;

/** @param {string} token */
export function signIn(token) {
  sessionStorage.setItem("token", token);
  refresh(true);
}

/**
 * @template {keyof Replies} Path
 * @param {Path} path @param {object} [body] @param {AbortSignal} [signal]
 * @returns {Promise<Replies[Path]>}
 */
export async function request(path, body, signal) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]),
  }).catch(() => {
    throw new Failure("The server cannot be reached.");
  });
  const reply = await response.json().catch(() => undefined);
  if (response.ok && reply) return reply;
  if (typeof reply?.error === "string") throw new Failure(reply.error, response.status, reply.field);
  throw new Failure(
    `The server did not answer; a proxy may be in the way (HTTP ${response.status}).`,
    response.status,
  );
}

/** @param {Slot} slot @param {keyof Replies} path @param {object} [body] */
async function load(slot, path, body) {
  slot.asking?.abort();
  slot.asking = new AbortController();
  const [{ signal }, start] = [slot.asking, Date.now()];
  const outcome = await request(path, body, signal).catch((/** @type {Failure} */ error) => error);
  if (signal.aborted) return;
  if (outcome instanceof Failure) {
    // An outage leaves the last answer to the same question in sight, with its age.
    if (slot.busy || !outcome.isOutage) slot.reply = slot.answered = undefined;
    Object.assign(slot, { error: outcome, next: 0 });
    if (outcome.status === 401 && path !== "model") due.add(/** @type {Slot} */ (slots.get("model")));
  } else {
    if (path === "model" && slot.reply?.file_digest !== /** @type {Model} */ (outcome).file_digest) {
      outdateAllBut(slot);
    }
    const next = start + REST * (Date.now() - start);
    Object.assign(slot, { reply: outcome, error: undefined, answered: Date.now(), next });
  }
  Object.assign(slot, { busy: false, asking: undefined });
  redraw();
}

/** Another model makes every answer old. @param {Slot} model */
function outdateAllBut(model) {
  for (const slot of slots.values()) if (slot !== model) slot.question = "";
}

/**
 * The answer so far. A question that is new to its slot, or due again, is sent, and the page is
 * drawn again when the reply comes.
 * @template {keyof Replies} Path
 * @param {Path} path @param {object} [body] @param {string} [name] of the slot
 * @returns {Answer<Replies[Path]>}
 */
export function ask(path, body, name = path) {
  const question = JSON.stringify([path, body]);
  const slot = slots.get(name) ?? { question: "", busy: true, next: 0 };
  slots.set(name, slot);
  shown.add(slot);
  const isNew = slot.question !== question;
  if (isNew) Object.assign(slot, { question, busy: true, error: undefined });
  const isDue = due.delete(slot) && !slot.asking;
  if (isNew || isDue) load(slot, path, body);
  return slot;
}

/**
 * Has the questions asked again as they are drawn: all of them, or those that have had their rest.
 * @param {boolean} all
 */
export function refresh(all) {
  for (const [name, slot] of slots) if (all || name === "model" || slot.next <= Date.now()) due.add(slot);
  redraw();
}

export const beginDrawing = () => shown.clear();

/** When the oldest answer in sight came. */
export const oldestAnswer = () => Math.min(...[...shown].map((slot) => slot.answered ?? Infinity));
