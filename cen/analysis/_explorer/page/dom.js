// Elements and numbers. Text only ever enters the page as a text node.

import { outcome, range } from "./data.js";
import { isoOf } from "./dates.js";
import { isChance } from "./model.js";
import { horizon, state } from "./state.js";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((one) => one || one === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const button = (text, onclick, more = {}) =>
  html("button", { type: "button", onclick, ...more }, text);
// Unlike a disabled button, it keeps the keyboard's focus.
export const stepper = (text, id, onclick) =>
  button(text, onclick || (() => {}), { id, "aria-disabled": !onclick && "true" });
export const linked = (text, onclick, more = {}) =>
  button(text, onclick, { class: "link", ...more });
export const faint = (...text) => html("p", { class: "faint" }, text);
export const field = (name, control) => html("label", {}, name, control);
export const card = (title, ...body) =>
  html("section", { class: "card" }, html("h2", {}, title), body);
export const controls = (...each) => html("div", { class: "controls" }, each);
export const line = (name, ...cells) => html("tr", {}, html("th", {}, name), cells);
export const number = (text, more = "") => html("td", { class: `number ${more}` }, text);
export const headings = (names) =>
  html(
    "thead",
    {},
    html(
      "tr",
      {},
      names.map((text, i) => html("th", { class: i > 0 && "number" }, text)),
    ),
  );
export const scrolling = (table) => html("div", { class: "scroll" }, table);
export const cards = (...each) => html("div", { class: "cards" }, each);
export const figure = (name, value) =>
  html("div", {}, html("div", { class: "faint" }, name), html("div", { class: "big" }, value));

export function select(id, names, onchange, chosen = 0) {
  const options = names.map((name, i) => html("option", { selected: i === chosen }, name));
  return html("select", { id, onchange: (event) => onchange(event.target.selectedIndex) }, options);
}

const DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

const DECIMALS = range(21).map((digits) => {
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return new Intl.NumberFormat("en", { ...options, signDisplay: "exceptZero" }).format;
});

export function shown(value) {
  if (typeof value !== "number") return value ?? "missing";
  if (value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e12)) return value.toExponential(2);
  return (Math.abs(value) >= 1000 ? WHOLE : DIGITS).format(value || 0);
}

// A column's value.
export const written = (column, value) =>
  column.isDate && value !== null
    ? isoOf(value)
        .replace(/T(00:00:00)?/, " ")
        .trim()
    : shown(value);

export function percent(share) {
  if (share > 0 && share < 0.0005) return "under 0.1%";
  return share < 1 && share > 0.9995 ? "over 99.9%" : `${(100 * share).toFixed(1)}%`;
}

export const shownPrediction = (value) => (isChance ? percent(value) : shown(value));

// Writes numbers of about this size with the same decimals, so that a column of them adds up.
export function signed(size) {
  return DECIMALS[Math.max(0, Math.min(20, 2 - Math.floor(Math.log10(size > 0 ? size : 1))))];
}

export const colour = (value) => (value > 0 ? "var(--up)" : "var(--down)");
export const tint = (share, most = 60) =>
  `color-mix(in srgb, ${colour(share)} ${Math.round(most * Math.min(1, Math.abs(share) || 0))}%, transparent)`;

export const viewName = (view = state.view) => outcome.views[view];
export const inUnits = (units = outcome.units) => (units ? `, in ${units}` : "");
export const timeName = (time) =>
  outcome.timeUnit ? `${shown(time)} ${outcome.timeUnit}` : `time ${shown(time)}`;

export function predictionName(view = state.view) {
  const name = viewName(view);
  if (outcome.times) return `Risk of ${name} by ${timeName(horizon())}`;
  if (isChance) return `Probability of ${name}`;
  if (outcome.family === "other") return `Score of ${name}`;
  return name === "prediction" ? "Prediction" : `Predicted ${name}`;
}

export const scoreName = (view = state.view) =>
  viewName(view) === "prediction" ? "the score" : `the score of ${viewName(view)}`;

// What a row's reasons add up to.
export const explained = (view = state.view) =>
  outcome.times ? `the risk of ${viewName(view)} by ${timeName(horizon())}` : scoreName(view);

// A table's cell with a bar between two shares of its width.
export function bar(from, to, background, ...more) {
  const style = `margin-left:${100 * Math.min(from, to)}%;width:${100 * Math.abs(to - from)}%`;
  return html(
    "td",
    { class: "bar" },
    html("div", { style: `${style};background:${background}` }),
    more,
  );
}
