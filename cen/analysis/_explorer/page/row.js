// One row: its reasons, another row beside it, and what if it were different.

import { patch, photo, survivalChart } from "./charts.js";
import {
  cell,
  columnNamed,
  columns,
  data,
  eachPart,
  evidence,
  largest,
  outcome,
  range,
  scoresOf,
  sources,
  state,
  sum,
  truth,
  views,
} from "./data.js";
import { isoOf, seasonOf, yearsOf } from "./dates.js";
import {
  bar,
  button,
  card,
  cards,
  colour,
  faint,
  field,
  figure,
  html,
  inUnits,
  openRow,
  predictionName,
  select,
  shown,
  shownPrediction,
  signed,
  tint,
  update,
  viewName,
  written,
} from "./dom.js";
import { inputCards } from "./inputs.js";
import { inView, isScore, predict, run } from "./model.js";
import { listed } from "./rows.js";

const SHOWN_PARTS = 12;
const valuesOf = (row) => new Map(columns.map((one) => [one.name, cell(one, row)]));
let trial = { row: null }; // the values that the reader has typed

function stored(row) {
  const contributions = [];
  eachPart(row, (_, entry) => contributions.push(evidence(entry)));
  const at = row * views + state.view;
  const [bias, offset, own] = [data.bias[at], data.offset?.[at], data.own?.[at]];
  return { scores: scoresOf(row), bias, offset, own, contributions };
}

function waterfall(names, { scores, bias, offset, own, contributions }) {
  const total = inView(scores, state.view);
  const order = range(names.length).sort(
    (a, b) => Math.abs(contributions[b]) - Math.abs(contributions[a]),
  );
  const steps = order.slice(0, SHOWN_PARTS).map((i) => [names[i], contributions[i]]);
  if (own !== undefined) steps.push(["The context's own part", own]);
  if (offset !== undefined) steps.unshift(["Exposure or offset", offset]);
  const rest = total - bias - sum(steps.map(([, size]) => size));
  if (order.length > SHOWN_PARTS || Math.abs(rest) > 1e-4 * (1 + Math.abs(total)))
    steps.push(["Everything else", rest]);
  const ends = [bias];
  for (const [, size] of steps) ends.push(ends.at(-1) + size);
  const [low, high] = [-largest(ends.map((one) => -one)), largest(ends)];
  const at = (value) => (value - low) / (high - low || 1);
  const write = signed(largest(steps.map(([, size]) => Math.abs(size))) / 2);
  const line = (name, mark, value, kind) =>
    html(
      "tr",
      { class: kind },
      html("th", {}, name),
      mark,
      html("td", { class: "number" }, write(value)),
    );
  const tick = (value) => bar(at(value), at(value), "var(--ink)");
  return html(
    "table",
    { class: "reasons" },
    line("Starting point", tick(bias), bias),
    steps.map(([name, size], i) =>
      line(name, bar(at(ends[i]), at(ends[i + 1]), colour(size)), size),
    ),
    line(isScore ? "Sum" : `Sum${inUnits()}`, tick(total), total, "total"),
  );
}

function marked(row, contributions) {
  const size = largest(contributions.map(Math.abs));
  const marks = contributions.map((one) => ({
    title: shown(one),
    style: `background:${tint(one / size)}`,
  }));
  if (data.words) {
    const words = data.words[row].map((word, i) => [
      data.gaps[row][i],
      html("span", marks[i], word),
    ]);
    return html("p", { class: "text", dir: "auto" }, words, data.gaps[row].at(-1));
  }
  return (
    data.photos && photo(row, data.patches ? marks.map((mark, place) => patch(place, mark)) : [])
  );
}

function curve(scores) {
  const edges = [0, ...outcome.grid];
  const times = [
    0,
    ...outcome.grid.flatMap((end, i) =>
      [1, 2, 3, 4].map((k) => edges[i] + ((end - edges[i]) * k) / 4),
    ),
  ];
  const risks = times.map((time) => predict(scores, time));
  const curves = { "No event yet": times.map((time, i) => [time, 1 - sum(risks[i])]) };
  if (views > 1)
    curves[`Risk of ${viewName()}`] = times.map((time, i) => [time, risks[i][state.view]]);
  return survivalChart(curves, outcome.timeUnit ?? "time");
}

function reasons(row, values) {
  const isBad = ([name, one]) => Number.isNaN(one) || (name === data.model.exposure && !(one > 0));
  const [bad] = (values && [...values].find(isBad)) || [];
  if (bad !== undefined) {
    const rule = bad === data.model.exposure ? "a number above zero" : "a number, or nothing";
    return card("No prediction", html("p", { role: "alert" }, `Give ${bad} ${rule}.`));
  }
  const found = values ? run(values) : stored(row);
  const own = predict(found.scores);
  const label = (column) =>
    `${column.name} = ${written(column, values ? values.get(column.name) : cell(column, row))}`;
  const names =
    data.words?.[row] ??
    sources.map((name) => (columnNamed.has(name) ? label(columnNamed.get(name)) : name));
  return card(
    values ? `Row ${data.labels[row]}, with your changes` : `Row ${data.labels[row]}`,
    html(
      "div",
      { class: "figures" },
      figure(predictionName(), shownPrediction(own[state.view])),
      values && figure("Before", shownPrediction(predict(scoresOf(row))[state.view])),
      outcome.hasClasses && figure("Predicted", outcome.views[own.indexOf(largest(own))]),
      truth && !values && figure("True", truth.labels[row]),
    ),
    marked(row, found.contributions),
    faint(`Orange raises the score of ${viewName()}, and blue lowers it.`),
    waterfall(names, found),
    !isScore &&
      !outcome.grid &&
      faint(
        `${outcome.matrix.length > 1 && outcome.hasClasses ? "Beside the other classes' sums, that" : "That"} stands for ${shownPrediction(own[state.view])}.`,
      ),
    outcome.grid && curve(found.scores),
  );
}

function whatIf(redraw) {
  const controls = columns.map(({ name, levels, isDate, season }, i) => {
    if (season) return null;
    const [id, value] = [`what-if-${i}`, trial.values.get(name)];
    const set = (changed) => {
      trial.values.set(name, changed);
      for (const one of columns.filter((other) => other.name === `${name} (${other.season})`)) {
        trial.values.set(one.name, changed ? seasonOf(changed, one.season) : null);
      }
      trial.isChanged = true;
      redraw();
    };
    if (levels) {
      const axis = data.model.components
        .flatMap((one) => one.axes)
        .find((one) => one.column === name);
      const options = [
        null,
        ...new Set([...levels, ...(axis?.levels ?? [])].filter((one) => one !== null)),
      ];
      return field(
        name,
        select(id, options.map(shown), (at) => set(options[at]), options.indexOf(value)),
      );
    }
    const oninput = ({ target }) => {
      if (target.validity.badInput) set(Number.NaN);
      else if (target.value === "") set(null);
      else set(isDate ? yearsOf(target.valueAsNumber) : target.valueAsNumber);
    };
    const kind = isDate
      ? { type: "datetime-local", value: value && isoOf(value) }
      : { type: "number", value };
    return field(
      name,
      html("input", { ...kind, step: "any", id, placeholder: "missing", oninput }),
    );
  });
  const undo = () => {
    trial = { row: null };
    update({});
  };
  return card(
    "What if",
    faint(
      "Change a value, and the page runs the whole model again. That shows what the model would say, and not what would happen. Far from the training rows it means little.",
    ),
    html("div", { class: "controls" }, controls),
    button("Undo my changes", undo, { id: "undo" }),
  );
}

export function rowTab() {
  const { row, pinned } = state;
  if (trial.row !== row) trial = { row, values: valuesOf(row), isChanged: false };
  const current = () => reasons(row, trial.isChanged && trial.values);
  const both = cards(
    current(),
    inputCards(row),
    pinned !== null && [reasons(pinned), inputCards(pinned)],
  );
  const redraw = () => both.firstChild.replaceWith(current());
  if (data.model) both.append(whatIf(redraw));
  const rows = listed();
  const step = (text, to) =>
    button(text, () => openRow(to), {
      id: text.split(" ")[0].toLowerCase(),
      disabled: to === undefined,
    });
  const pin = () => update({ pinned: pinned === null ? row : null });
  return [
    html(
      "div",
      { class: "controls" },
      step("Previous row", rows[rows.indexOf(row) - 1]),
      step("Next row", rows[rows.indexOf(row) + 1]),
      button(pinned === null ? "Keep this row, to compare" : "Stop comparing", pin, { id: "pin" }),
    ),
    both,
    !data.model &&
      faint(
        "Values cannot be changed here, because that would take running the network. Only a glass box runs inside the page.",
      ),
  ];
}
