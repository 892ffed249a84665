// One row: its reasons, another row beside it, and what if it were different.

import { survivalChart } from "./charts.js";
import {
  columnNamed,
  data,
  eachPart,
  everyone,
  largest,
  outcome,
  range,
  scoresOf,
  sources,
  sum,
  truth,
  views,
  wordsIn,
} from "./data.js";
import {
  button,
  card,
  cards,
  controls,
  explained,
  faint,
  field,
  figure,
  headings,
  html,
  inUnits,
  line,
  number,
  percent,
  predictionName,
  scrolling,
  select,
  shown,
  shownPrediction,
  stepper,
  viewName,
  written,
} from "./dom.js";
import { trueLabel } from "./fields.js";
import { inputCards } from "./inputs.js";
import { colourKey, markedPhoto, markedText, marksOf } from "./marks.js";
import { classOf, isScore, predict, run } from "./model.js";
import { computedAccount, differences, storedAccount, valueText, waterfall } from "./reasons.js";
import { listed } from "./rows.js";
import { evidence, horizon, openRow, predicted, state, update, viewOf } from "./state.js";
import { beyondData, changedColumns, refusal, trialValues, whatIf } from "./whatif.js";

// What gets the full colour: the same for every class, and for both rows of a comparison.
function strongestPart(row) {
  let size = 0;
  for (const own of [row, state.row, state.pinned].filter((one) => one !== null)) {
    eachPart(own, (_, entry) => {
      for (let view = 0; view < views; view++)
        size = Math.max(size, Math.abs(evidence(entry, view)));
    });
  }
  return size;
}

// The photo in colour, and its evidence for this class and for the likeliest other one.
function overlays(row, view, size) {
  const chances = predicted(row).map((one, i) => (i === view ? -Infinity : one));
  const rival = state.rival ?? chances.indexOf(largest(chances));
  const overlay = (own) =>
    markedPhoto(data.photos[row], marksOf(storedAccount(row, own).contributions, size));
  const choose = select(`rival-${row}`, outcome.views, (one) => update({ rival: one }), rival);
  return html(
    "div",
    { class: "overlays" },
    html("div", {}, markedPhoto(data.photos[row])),
    html("div", {}, overlay(view), faint(`Evidence for ${viewName(view)}`)),
    views > 1 &&
      html(
        "div",
        {},
        overlay(rival),
        faint(`Evidence for ${viewName(rival)}`),
        controls(field("Set beside it", choose)),
      ),
  );
}

function painted(row, { view, contributions }) {
  if (data.kind === "table") return data.photos && markedPhoto(data.photos[row]);
  const size = strongestPart(row);
  return [
    data.words ? markedText(wordsIn(row), marksOf(contributions, size)) : overlays(row, view, size),
    size > 0 && colourKey(size, inUnits()),
  ];
}

function curves(scores) {
  const edges = [0, ...outcome.grid];
  const within = (end, i) => [1, 2, 3, 4].map((k) => edges[i] + ((end - edges[i]) * k) / 4);
  const times = [0, ...outcome.grid.flatMap(within)];
  const risks = times.map((time) => predict(scores, time));
  const points = (value) => times.map((time, i) => [time, value(risks[i])]);
  const each = outcome.views.map((name, view) => [`Risk of ${name}`, points((own) => own[view])]);
  const none = ["No event yet", points((own) => 1 - sum(own))];
  return survivalChart([none, ...each], outcome.timeUnit ?? "time", horizon());
}

function experts(row, view) {
  const { shares, scores } = outcome.experts;
  const share = (i) => shares[row * scores.length + i];
  const lines = range(scores.length)
    .sort((a, b) => share(b) - share(a))
    .slice(0, 8)
    .map((i) => {
      const own = predict(scoresOf(row, scores[i]), horizon())[view];
      return line(`Expert ${i}`, number(percent(share(i))), number(shownPrediction(own)));
    });
  return [
    faint(
      "The model averages its experts' predictions. The lines above are the mean of their reasons, and mixing adds the rest.",
    ),
    html("table", { class: "experts" }, headings(["", "Share", predictionName(view)]), lines),
  ];
}

// The other steps of a row's sequence.
function sequence(row) {
  const steps = everyone.filter((one) => data.owners[one] === data.owners[row]);
  const name = (one) =>
    outcome.hasClasses ? viewName(classOf(one)) : shownPrediction(predicted(one)[state.view]);
  const open = (one, i) =>
    stepper(
      `${i}: ${name(one)}`,
      `step-${one}`,
      one !== row && (() => openRow(one, null, `step-${one}`)),
    );
  return card("This sequence's steps", controls(steps.map(open)));
}

// `values` are the reader's, if any differ from the row's.
export function reasonsCard(row, view, values) {
  const before = storedAccount(row, view);
  const found = values ? computedAccount(values, view) : before;
  const own = predict(found.scores, horizon());
  const label = (name) => {
    const [now, old] = [
      values && written(columnNamed.get(name), values.get(name)),
      valueText(name, row),
    ];
    return `${name} = ${now && now !== old ? `${now} (was ${old})` : old}`;
  };
  const names =
    data.words?.[row] ?? sources.map((name) => (columnNamed.has(name) ? label(name) : name));
  const typed = new Set(values ? changedColumns(row).map((one) => one.name) : []);
  const least = 0.02 * largest(found.contributions.map(Math.abs));
  const hasMoved = (i) =>
    typed.has(sources[i]) || Math.abs(found.contributions[i] - before.contributions[i]) > least;
  const sumOf =
    outcome.matrix.length > 1 && outcome.hasClasses ? "Beside the other classes' sums, the" : "The";
  return card(
    `Row ${data.labels[row]}${values ? ", with your changes" : ""}`,
    html(
      "div",
      { class: "figures" },
      figure(predictionName(view), shownPrediction(own[view])),
      values && figure("Before", shownPrediction(predicted(row)[view])),
      outcome.hasClasses && figure("Predicted", outcome.views[own.indexOf(largest(own))]),
      truth && !values && figure("True", shown(trueLabel(row, view))),
    ),
    painted(row, found),
    faint(
      `Orange raises ${explained(view)}, and blue lowers it.`,
      !isScore && !outcome.times && ` ${sumOf} sum stands for ${shownPrediction(own[view])}.`,
    ),
    waterfall(names, found, new Set(range(names.length).filter(hasMoved))),
    outcome.experts && experts(row, view),
    outcome.times && curves(found.scores),
  );
}

// The row's reasons as the reader's values change them, and the card in which to type those.
function trialCards(row, view) {
  const [place, summary] = [html("div"), html("div", { class: "kept", role: "status" })];
  const redraw = () => {
    const changed = changedColumns(row);
    const values = changed.length > 0 && trialValues(row);
    const refused = values && refusal(values);
    const warnings = changed.map((one) => beyondData(one, values.get(one.name))).filter(Boolean);
    const notes = () => warnings.map((text) => html("p", { class: "warning" }, text));
    const now = !refused && predict(values ? run(values).scores : scoresOf(row), horizon())[view];
    summary.replaceChildren(
      refused || `${predictionName(view)}: ${shownPrediction(now)}`,
      ...notes(),
    );
    place.replaceChildren(
      refused
        ? card("No prediction", html("p", { role: "alert" }, refused))
        : reasonsCard(row, view, values),
    );
    place.querySelector(".figures")?.after(...notes());
  };
  redraw();
  return [place, whatIf(row, summary, redraw)];
}

function comparisonCards(from, to, view) {
  const both = [from, to];
  const figures = both.map((row) =>
    figure(`Row ${data.labels[row]}`, shownPrediction(predicted(row)[view])),
  );
  return [
    cards(
      card(
        `${predictionName(view)}: from row ${data.labels[from]} to row ${data.labels[to]}`,
        html("div", { class: "figures" }, figures),
        both.map((row) => painted(row, storedAccount(row, view))),
        scrolling(differences(from, to, view)),
      ),
    ),
    cards(both.map((row) => inputCards(row, view))),
  ];
}

// The row that was opened, unless the filters leave it out.
export const shownRow = (rows = listed()) => (rows.includes(state.row) ? state.row : rows[0]);

export function rowTab() {
  const rows = listed();
  const [row, { pinned }] = [shownRow(rows), state];
  if (row === undefined) return null;
  const view = viewOf(row);
  const step = (text, id, to) =>
    stepper(
      text,
      id,
      to !== undefined && (() => openRow(to, pinned === null ? null : state.rowView, id)),
    );
  const pin = () => update({ row, pinned: pinned === null ? row : null });
  const isComparing = pinned !== null && pinned !== row;
  return [
    controls(
      step("Previous row", "previous", rows[rows.indexOf(row) - 1]),
      step("Next row", "next", rows[rows.indexOf(row) + 1]),
      button(pinned === null ? "Compare with another row" : "Stop comparing", pin, { id: "pin" }),
    ),
    pinned === row &&
      html("p", { role: "status" }, 'Now choose the other row: with "Next row", or in "The rows".'),
    data.owners && cards(sequence(row)),
    isComparing
      ? comparisonCards(pinned, row, view)
      : cards(data.model ? trialCards(row, view) : reasonsCard(row, view), inputCards(row, view)),
    !data.model &&
      faint("Values cannot be changed here, because only a glass box runs inside the page."),
  ];
}
