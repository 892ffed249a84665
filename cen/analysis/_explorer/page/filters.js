// The filters, which combine, and the rows that pass them.

import { cell, data, everyone, listedColumns, outcome, truth } from "./data.js";
import { dayOf, yearsOf } from "./dates.js";
import { button, field, html, select, shown } from "./dom.js";
import { fields, isWrong } from "./fields.js";
import { classOf, confidence } from "./model.js";
import { state, UNFILTERED, update } from "./state.js";

export const folded = (text) => text.normalize("NFKC").trim().toLowerCase();

// Finds the searched words where they stand whole. Some scripts put no spaces between words.
export function searchPattern() {
  const text = state.search.trim();
  const isSpaced = !/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u.test(text);
  const escaped = text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const whole = isSpaced ? `(?<![\\p{L}\\p{N}])${escaped}(?![\\p{L}\\p{N}])` : escaped;
  return text && new RegExp(`(${whole})`, "iu");
}

// Numbers must be whole values, and so must levels, if one of them is what was typed.
function searched() {
  const [text, pattern] = [folded(state.search), searchPattern()];
  const digits = (one) => one.replaceAll(",", "");
  const wanted = Number(digits(text).replace(/%$/, "e-2"));
  const tests = fields().map(({ value, write, levels }) => {
    const exact = new Set((levels || []).filter((one) => folded(one) === text));
    return (row) => {
      const own = value ? value(row) : "";
      if (typeof own !== "number") return exact.size ? exact.has(own) : pattern.test(shown(own));
      const isClose = Math.abs(own - wanted) <= 1e-3 * (1 + Math.abs(wanted));
      return own === wanted || (isClose && digits(write(own)) === digits(text));
    };
  });
  return (row) => tests.some((one) => one(row));
}

const isWithin = (value, [low, high]) =>
  (low === null && high === null) ||
  (value !== null && value >= (low ?? -Infinity) && value <= (high ?? Infinity));
const listedColumn = (name) => listedColumns.find((one) => one.name === name);

function condition({ name, level, ends }) {
  const column = listedColumn(name);
  if (column.levels) return (row) => level === undefined || cell(column, row) === level;
  return (row) => isWithin(cell(column, row), ends);
}

let passing = {};
export function chosenRows() {
  const names = ["search", "predicted", "confidence", "isWrong", "where", "view", "time"];
  const key = JSON.stringify(names.map((name) => state[name]));
  if (passing.key !== key) {
    const tests = [
      state.predicted !== null && ((row) => classOf(row) === state.predicted),
      outcome.hasClasses && ((row) => isWithin(100 * confidence(row), state.confidence)),
      state.isWrong !== null && ((row) => isWrong(row) === state.isWrong),
      ...state.where.map(condition),
      state.search.trim() && searched(),
    ].filter(Boolean);
    passing = { key, rows: everyone.filter((row) => tests.every((one) => one(row))) };
  }
  return passing.rows;
}

export const isFiltered = () => chosenRows().length < everyone.length;
const refilter = (changes, isTyping, focus) => update({ ...changes, page: 0 }, { isTyping, focus });

// Two fields, for the least and the most that a value may be.
function between(name, id, ends, set, isDate) {
  const now = [...ends];
  return ["from", "to"].map((word, side) => {
    const oninput = ({ target }) => {
      const typed = target.valueAsNumber;
      now[side] = target.value === "" ? null : isDate ? yearsOf(typed + side * (864e5 - 1)) : typed;
      set([...now]);
    };
    const kind = isDate
      ? { type: "date", value: ends[side] && dayOf(ends[side] - side * 1e-7) }
      : { type: "number", step: "any", value: ends[side] };
    return field(
      side ? word : `${name} ${word}`,
      html("input", { ...kind, id: `${id}-${word}`, oninput }),
    );
  });
}

function conditionFields({ name, level, ends }, place) {
  const { levels, isDate } = listedColumn(name);
  const set = (changes, isTyping) =>
    refilter({ where: state.where.with(place, { name, ...changes }) }, isTyping);
  const options = levels && [undefined, null, ...levels];
  const id = `where-${place}`;
  const remove = () => refilter({ where: state.where.toSpliced(place, 1) }, false, "column");
  return html(
    "span",
    { class: "condition" },
    levels
      ? field(
          `${name} is`,
          select(
            id,
            ["anything", "missing", ...levels],
            (i) => set({ level: options[i] }),
            options.indexOf(level),
          ),
        )
      : between(name, id, ends, (own) => set({ ends: own }, true), isDate),
    button("×", remove, { id: `${id}-remove`, "aria-label": `Remove the filter on ${name}` }),
  );
}

function addCondition(place) {
  const { name, levels } = listedColumns[place - 1];
  const added = levels ? { name } : { name, ends: [null, null] };
  refilter(
    { where: [...state.where, added] },
    false,
    `where-${state.where.length}${levels ? "" : "-from"}`,
  );
}

export function filterBar() {
  const oninput = ({ target }) => refilter({ search: target.value }, true);
  const results = truth?.classes
    ? ["right", "wrong"]
    : ["the better four fifths", "the worst fifth"];
  const optional = (id, names, set, chosen) =>
    select(id, ["any", ...names], (i) => set(i ? i - 1 : null), chosen === null ? 0 : 1 + chosen);
  return html(
    "div",
    { class: "controls", role: "search" },
    field("Search", html("input", { type: "search", id: "search", value: state.search, oninput })),
    outcome.hasClasses && [
      field(
        "Predicted",
        optional("class", outcome.views, (predicted) => refilter({ predicted }), state.predicted),
      ),
      between("Confidence, %", "confidence", state.confidence, (confidence) =>
        refilter({ confidence }, true),
      ),
    ],
    // A report's few rows would make a worst fifth of their own.
    (truth?.classes || (truth && !data.overall)) &&
      field(
        "Result",
        optional(
          "result",
          results,
          (i) => refilter({ isWrong: i === null ? i : i > 0 }),
          state.isWrong,
        ),
      ),
    state.where.map(conditionFields),
    listedColumns.length > 0 &&
      field(
        "Add a filter",
        select("column", ["on a column", ...listedColumns.map((one) => one.name)], addCondition),
      ),
    button("Clear", () => update(UNFILTERED), { id: "clear" }),
  );
}
