"use strict";
// Making elements. Text only ever becomes a text node, never markup.

/** @param {string} id */
function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/** @param {Child[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/**
 * @param {string} tag with its classes, as in "td.number.dim"
 * @param {Child[]} children
 */
function make(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  element.append(...present(children));
  return element;
}

/** The keyboard's focus stays at its place among the buttons.
 * @param {string} id @param {Child[]} children */
function fill(id, ...children) {
  const parent = byId(id);
  const { activeElement } = document;
  const focused = parent.contains(activeElement)
    ? [...parent.querySelectorAll("button")].findIndex((button) => button === activeElement)
    : -1;
  parent.replaceChildren(...present(children));
  if (focused < 0) return;
  const buttons = parent.querySelectorAll("button");
  buttons[Math.min(focused, buttons.length - 1)]?.focus({ preventScroll: true });
}

/** @param {string} tag @param {Child} text @param {() => void} action */
function makeButton(tag, text, action) {
  const button = make(tag, text);
  button.addEventListener("click", (event) => {
    event.stopPropagation();
    action();
  });
  return button;
}

/** @param {HTMLElement} element @param {string} title */
function titled(element, title) {
  element.title = title;
  return element;
}

/** @param {string} tag @param {Child[]} headings @param {HTMLElement[]} rows */
function makeTable(tag, headings, rows) {
  const body = make("tbody");
  for (const row of rows) body.append(row);
  return make(tag, make("thead", make("tr", ...headings)), body);
}

/** Sizes a canvas for the screen's pixels, which clears it.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
function prepareCanvas(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("this browser has no canvas");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  return pen;
}

/** @param {string} name of a variable in the style sheet */
function styleOf(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** @param {MouseEvent} event @param {Child[]} lines none hides it */
function showTooltip(event, lines) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !lines.length;
  if (!lines.length) return;
  fill("tooltip", ...present(lines).map((line) => make("div", line)));
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const below = event.clientY + 18 + height < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - width - 8))}px`;
  tooltip.style.top = `${below ? event.clientY + 18 : event.clientY - height - 8}px`;
}
