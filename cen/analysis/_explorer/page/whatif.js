// The values that the reader has typed, to run the glass box on.

import { cell, columns, data, largest } from "./data.js";
import { isoOf, seasonOf, yearsOf } from "./dates.js";
import { button, card, controls, faint, field, html, select, shown, written } from "./dom.js";
import { update } from "./state.js";

let trial = { row: null };
const axesOf = (name) =>
  data.model.components.flatMap((one) => one.axes).filter((one) => one.column === name);

// A Map from the columns to the row's values, with the reader's changes.
export function trialValues(row) {
  if (trial.row !== row)
    trial = { row, values: new Map(columns.map((one) => [one.name, cell(one, row)])) };
  return trial.values;
}

export const changedColumns = (row) =>
  columns.filter((one) => trialValues(row).get(one.name) !== cell(one, row));

// What is wrong with a value that gives no prediction.
export function refusal(values) {
  for (const [name, value] of values) {
    if (name === data.model.exposure && !(value > 0)) return `Give ${name} a number above zero.`;
    if (Number.isNaN(value)) return `Give ${name} a number, or nothing.`;
  }
}

// A warning, if neither training nor this page has seen a number so far out.
export function beyondData(column, value) {
  const axes = axesOf(column.name);
  if (typeof value !== "number" || column.season || axes.some((one) => one.codes.includes(value)))
    return null;
  const isPlain = (one) => !Number.isNaN(one) && !axes.some(({ codes }) => codes.includes(one));
  const seen = [...axes.flatMap((one) => one.numbers), ...column.values.filter(isPlain)];
  const [low, high] = [-largest(seen.map((one) => -one)), largest(seen)];
  if (!(value < low || value > high)) return null;
  const [own, from, to] = [value, low, high].map((one) => written(column, one));
  return `${column.name} = ${own} is outside the data, which run from ${from} to ${to}. The prediction is a guess.`;
}

// `summary` stays in sight while the reader types, and `redraw` shows a change.
export function whatIf(row, summary, redraw) {
  const values = trialValues(row);
  const each = columns.map((column, i) => {
    const { name, levels, isDate, season } = column;
    if (season) return null;
    const [id, value] = [`what-if-${i}`, values.get(name)];
    const set = (changed) => {
      values.set(name, changed);
      for (const one of columns.filter((other) => other.name === `${name} (${other.season})`)) {
        values.set(one.name, changed ? seasonOf(changed, one.season) : null);
      }
      redraw();
    };
    if (levels) {
      const known = [...levels, ...(axesOf(name)[0]?.levels ?? [])];
      const options = [null, ...new Set(known.filter((one) => one !== null))];
      return field(
        name,
        select(id, options.map(shown), (at) => set(options[at]), options.indexOf(value)),
      );
    }
    const oninput = ({ target }) => {
      if (target.validity.badInput) set(Number.NaN);
      else if (target.value === "") set(null);
      else set(isDate ? yearsOf(target.valueAsNumber) : target.valueAsNumber);
      target.setAttribute("aria-invalid", Boolean(beyondData(column, values.get(name))));
    };
    const kind = isDate
      ? { type: "datetime-local", value: value && isoOf(value) }
      : { type: "number", value };
    const more = {
      step: "any",
      placeholder: "missing",
      "aria-invalid": Boolean(beyondData(column, value)),
    };
    return field(name, html("input", { ...kind, ...more, id, oninput }));
  });
  const undo = () => {
    trial = { row: null };
    update({});
  };
  return card(
    "What if",
    faint(
      "Change a value, and the page runs the whole model again. That shows what the model would say, and not what would happen.",
    ),
    summary,
    controls(each),
    button("Undo my changes", undo, { id: "undo" }),
  );
}
