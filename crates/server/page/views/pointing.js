// Pointing at the cells of a table by mouse, finger or keyboard. Its headings are row and column -1.

import { html, render } from "../vendor/lit-html.js";

/** @typedef {[row: number, column: number]} Place */
/** @typedef {[from: number, to: number] | undefined} Stretch undefined for a heading's whole side */

/** @type {Record<string, Place | undefined>} */
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const tip = /** @type {HTMLElement} */ (document.getElementById("tip"));

/** Where the keyboard is. @type {Place} */
let cursor = [0, 0];
/** Where a drag, or a move with Shift, began. @type {Place | undefined} */
let anchor;

/** @param {Event} event */
const tableOf = (event) => /** @type {HTMLTableElement} */ (event.currentTarget);

/** The cell under the pointer: the click that ends a drag has no cell as its target.
 * @param {MouseEvent} event @returns {Place | undefined} */
function placeOf({ clientX, clientY }) {
  const cell = document.elementFromPoint(clientX, clientY)?.closest(/** @type {"td"} */ ("td, th"));
  return cell
    ? [/** @type {HTMLTableRowElement} */ (cell.parentElement).rowIndex - 1, cell.cellIndex - 1]
    : undefined;
}

/** The rows and the columns from the anchor to `place`. @param {Place} place @returns {Stretch[]} */
const stretches = (place) =>
  place.map((at, side) => {
    const [from, to] = [Math.min, Math.max].map((end) => end(at, (anchor ?? place)[side]));
    return to < 0 ? undefined : [Math.max(0, from), to + 1];
  });

/** @param {HTMLTableElement} table */
function unmark(table) {
  for (const cell of table.querySelectorAll("[data-pointed]")) cell.removeAttribute("data-pointed");
  tip.hidden = true;
}

/** @param {HTMLTableElement} table @param {Place} place @param {string[]} lines */
function mark(table, place, lines) {
  unmark(table);
  const cell = table.rows[place[0] + 1].cells[place[1] + 1];
  const [rows, columns] = stretches(place);
  const within = rows && columns ? [...table.rows].slice(rows[0] + 1, rows[1] + 1) : [];
  const cells = within.flatMap((row) => [...row.querySelectorAll("td")].slice(...(columns ?? [])));
  for (const pointed of [cell, ...cells]) pointed.toggleAttribute("data-pointed", true);

  render(
    lines.map((line) => html`<div>${line}</div>`),
    tip,
  );
  tip.hidden = !lines.length;
  const { left, top, bottom } = cell.getBoundingClientRect();
  const fitsBelow = bottom + tip.offsetHeight + 16 < innerHeight;
  tip.style.left = `${Math.max(0, Math.min(left + 16, document.body.clientWidth - tip.offsetWidth))}px`;
  tip.style.top = `${fitsBelow ? bottom + 10 : top - 10 - tip.offsetHeight}px`;
}

/**
 * The handlers for a table's events.
 * @param {{ describe(row: number, column: number): string[], choose(rows: Stretch, columns: Stretch): void }} table
 */
export function pointing({ describe, choose }) {
  /** @param {HTMLTableElement} table @param {Place} place */
  function finish(table, place) {
    const [rows, columns] = stretches(place);
    [anchor, cursor] = [undefined, place];
    unmark(table);
    if (rows || columns) choose(rows, columns);
  }

  /** @param {HTMLTableElement} table @param {Place} step */
  function move(table, step) {
    const last = [table.rows.length - 2, table.rows[0].cells.length - 2];
    cursor = /** @type {Place} */ (
      cursor.map((at, side) => Math.max(-1, Math.min(last[side], at + step[side])))
    );
    table.rows[cursor[0] + 1].cells[cursor[1] + 1].scrollIntoView({ block: "nearest", inline: "nearest" });
    mark(table, cursor, describe(...cursor));
  }

  return {
    /** A finger scrolls, so only a mouse drags. @param {PointerEvent} event */
    press(event) {
      anchor = event.pointerType === "mouse" && event.button === 0 ? placeOf(event) : undefined;
    },
    /** @param {PointerEvent} event */
    hover(event) {
      const place = placeOf(event);
      if (!event.buttons) anchor = undefined;
      if (place && event.pointerType === "mouse") mark(tableOf(event), place, describe(...place));
    },
    /** @param {MouseEvent} event */
    click(event) {
      const place = placeOf(event);
      if (place) finish(tableOf(event), place);
    },
    /** @param {Event} event */
    leave: (event) => unmark(tableOf(event)),
    /** @param {FocusEvent} event */
    focus(event) {
      if (tableOf(event).matches(":focus-visible")) move(tableOf(event), [0, 0]);
    },
    /** @param {KeyboardEvent} event */
    key(event) {
      const step = event.key === "Enter" ? /** @type {Place} */ ([0, 0]) : STEPS[event.key];
      if (!step || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      if (event.key !== "Enter") anchor = event.shiftKey ? (anchor ?? cursor) : undefined;
      move(tableOf(event), step);
      if (event.key === "Enter") finish(tableOf(event), cursor);
    },
  };
}
