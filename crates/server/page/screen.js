// When the page is drawn.

import { render } from "./vendor/lit-html.js";

/** @type {() => unknown} */
let view;
let due = false;
let pressed = false;

function draw() {
  if (!due || pressed) return;
  due = false;
  render(view(), document.body);
}

export function redraw() {
  due = true;
  setTimeout(draw);
}

/** @param {() => unknown} whole */
export function show(whole) {
  view = whole;
  // Nothing moves between a press and its click, so the click lands on what was pressed.
  addEventListener("pointerdown", ({ target }) => {
    pressed = target instanceof Element && target.closest("a, button, table") !== null;
  });
  for (const release of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
    addEventListener(release, () => {
      pressed = false;
      setTimeout(draw);
    });
  }
  addEventListener("popstate", redraw);
  addEventListener("resize", redraw);
  redraw();
}
