// The filters, and the list of the rows that pass them.

import {
  cell,
  columns,
  data,
  eachPart,
  everyone,
  evidence,
  isWrong,
  outcome,
  sources,
  state,
  textOf,
  truth,
} from "./data.js";
import {
  button,
  card,
  faint,
  field,
  html,
  linked,
  openRow,
  predictionName,
  select,
  shown,
  shownPrediction,
  update,
  viewName,
  written,
} from "./dom.js";
import { inputs, wording } from "./inputs.js";
import { classOf, confidence, predicted } from "./model.js";

const PAGE = 25;
const tests = new Map();

function filter(name, test) {
  if (test) tests.set(name, test);
  else tests.delete(name);
  const active = [...tests.values()];
  update({ chosen: everyone.filter((row) => active.every((one) => one(row))), page: 0 });
}

function search(text) {
  const has = (one) => one.toLowerCase().includes(text);
  const number = Number(text);
  const inColumns = columns.map(({ levels, values }) => {
    const found = levels?.map(has);
    return (row) => (found ? found[values[row]] : values[row] === number);
  });
  return (row) =>
    has(data.labels[row]) ||
    inputs.some((one) => has(wording(one, row))) ||
    (data.words ? has(textOf(row)) : inColumns.some((one) => one(row)));
}

// Two fields, for the least and the most that a value may be.
function between(name, id, value) {
  const ends = [-Infinity, Infinity];
  return ["from", "to"].map((word, side) => {
    const oninput = ({ target }) => {
      ends[side] = target.value === "" ? [-Infinity, Infinity][side] : target.valueAsNumber;
      filter(
        id,
        ends.some(Number.isFinite) && ((row) => value(row) >= ends[0] && value(row) <= ends[1]),
      );
    };
    return field(
      side ? word : `${name} ${word}`,
      html("input", { type: "number", step: "any", id: `${id}-${word}`, oninput }),
    );
  });
}

function columnFilter() {
  const values = html("span");
  const choose = (place) => {
    const column = columns[place - 1];
    const byLevel = (level) =>
      filter("value", level && ((row) => column.values[row] === level - 2));
    values.replaceChildren();
    if (column?.levels)
      values.append(
        field("is", select("level", ["anything", "missing", ...column.levels], byLevel)),
      );
    else if (column) values.append(...between("", "value", (row) => column.values[row]));
    filter("value", null);
  };
  return [
    field("Column", select("column", ["any", ...columns.map((one) => one.name)], choose)),
    values,
  ];
}

export function filterBar() {
  const oninput = ({ target }) =>
    filter("search", target.value.trim() && search(target.value.trim().toLowerCase()));
  const byClass = (i) => filter("class", i && ((row) => classOf(row) === i - 1));
  const byResult = (i) => filter("result", i && ((row) => isWrong(row) === (i === 2)));
  const results = outcome.hasClasses
    ? ["any", "right", "wrong"]
    : ["any", "the better four fifths", "the worst fifth"];
  const clear = () => {
    tests.clear();
    own.replaceWith(filterBar());
    update({ chosen: everyone, source: null, sort: { key: "row", sign: 1 }, page: 0 }, "clear");
  };
  const own = html(
    "div",
    { class: "controls", role: "search" },
    field("Search", html("input", { type: "search", id: "search", oninput })),
    outcome.hasClasses && field("Predicted", select("class", ["any", ...outcome.views], byClass)),
    outcome.hasClasses && between("Confidence, %", "confidence", (row) => 100 * confidence(row)),
    truth && field("Result", select("result", results, byResult)),
    columns.length > 0 && columnFilter(),
    button("Clear", clear, { id: "clear" }),
  );
  return own;
}

// What the chosen source adds to a row, or null if the row lacks it.
function sourceIn(row) {
  let found = null;
  eachPart(row, (source, entry) => {
    if (source === state.source) found += evidence(entry);
    if (state.source === "strongest") found = Math.max(found ?? -Infinity, evidence(entry));
  });
  return found;
}

function fields() {
  const open = (row) => linked(data.labels[row], () => openRow(row, "tab-row"));
  const adds = state.source === "strongest" ? "Strongest patch" : `${sources[state.source]} adds`;
  return [
    { key: "row", name: "Row", value: (row) => row, show: open },
    data.photos && {
      name: "Photo",
      show: (row) => html("img", { src: data.photos[row], alt: "" }),
    },
    state.source !== null && {
      key: "source",
      name: adds,
      value: sourceIn,
      order: (row) => Math.abs(sourceIn(row)),
    },
    {
      key: "prediction",
      name: predictionName(),
      value: (row) => predicted(row)[state.view],
      write: shownPrediction,
    },
    outcome.hasClasses && {
      key: "class",
      name: "Predicted",
      value: (row) => outcome.views[classOf(row)],
    },
    outcome.hasClasses &&
      outcome.views.length > 2 && {
        key: "confidence",
        name: "Confidence",
        value: confidence,
        write: shownPrediction,
      },
    truth && {
      key: "truth",
      name: "True",
      value: (row) => truth.labels[row],
      order: (row) => truth.order[row],
    },
    truth &&
      outcome.hasClasses && {
        key: "result",
        name: "Result",
        value: (row) => (isWrong(row) ? "wrong" : "right"),
      },
    data.words && { key: "text", name: "Text", value: textOf, write: (text) => text.slice(0, 200) },
    ...inputs.map((one, i) =>
      one.noun === "patch"
        ? {
            name: one.name,
            show: (row) => one.rows[row] && html("img", { src: one.rows[row].photo, alt: "" }),
          }
        : one.noun !== "window" && {
            key: `input-${i}`,
            name: one.name,
            value: (row) => wording(one, row),
            write: (text) => text.slice(0, 200),
          },
    ),
    ...columns.slice(0, 60).map((one, i) => ({
      key: `column-${i}`,
      name: one.name,
      value: (row) => cell(one, row),
      write: (value) => written(one, value),
    })),
  ].filter(Boolean);
}

// The chosen rows, in the list's order. Missing values come last.
export function listed() {
  const { order, value } = fields().find((one) => one.key === state.sort.key);
  const rows =
    state.source === null ? state.chosen : state.chosen.filter((row) => sourceIn(row) !== null);
  const keyed = rows.map((row) => [(order ?? value)(row), row]);
  keyed.sort(([a], [b]) => (a === null) - (b === null) || state.sort.sign * ((a > b) - (a < b)));
  return keyed.map(([, row]) => row);
}

function header({ key, name }) {
  const sign = state.sort.key === key ? state.sort.sign : 0;
  const sort = () => update({ sort: { key, sign: -sign || 1 }, page: 0 });
  const text = `${name}${[" ▼", "", " ▲"][sign + 1]}`;
  return html(
    "th",
    { "aria-sort": ["descending", null, "ascending"][sign + 1] },
    key ? linked(text, sort, { id: `sort-${key}` }) : name,
  );
}

export function rowsTab() {
  const [rows, shownFields, start] = [listed(), fields(), state.page * PAGE];
  const line = (row) =>
    html(
      "tr",
      {},
      shownFields.map((one) =>
        html("td", {}, one.show?.(row) ?? (one.write ?? shown)(one.value(row))),
      ),
    );
  const turn = (text, step, disabled) =>
    button(text, () => update({ page: state.page + step }), { id: text.toLowerCase(), disabled });
  const forget = () => update({ source: null, sort: { key: "row", sign: 1 }, page: 0 }, "tab-rows");
  return card(
    `Rows ${shown(Math.min(start + 1, rows.length))} to ${shown(Math.min(start + PAGE, rows.length))} of ${shown(rows.length)}`,
    state.source === null
      ? faint("Choose a row to see its reasons, or a heading to sort.")
      : faint(
          `Where ${sources[state.source] ?? "one patch"} moves the score of ${viewName()} most. `,
          linked("Back to the plain list", forget),
        ),
    html(
      "div",
      { class: "scroll" },
      html(
        "table",
        { class: "list" },
        html("thead", {}, html("tr", {}, shownFields.map(header))),
        html("tbody", {}, rows.slice(start, start + PAGE).map(line)),
      ),
    ),
    html(
      "div",
      { class: "controls" },
      turn("Previous", -1, !start),
      turn("Next", 1, start + PAGE >= rows.length),
    ),
  );
}
