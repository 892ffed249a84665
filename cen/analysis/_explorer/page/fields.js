// What the list says about a row, and whether the model is wrong about it.

import {
  cell,
  data,
  everyone,
  joinedText,
  listedColumns,
  outcome,
  truth,
  views,
  wordsIn,
} from "./data.js";
import { predictionName, shown, shownPrediction, timeName, written } from "./dom.js";
import { inputs, wording } from "./inputs.js";
import { classOf, confidence } from "./model.js";
import { hasManyClasses, horizon, predicted, slotOf, state } from "./state.js";

// The prediction that is shown, less what came true. It is null where follow-up does not say.
function errorOf(row) {
  const own = predicted(row)[state.view];
  if (truth.values) return own - truth.values[row * views + state.view];
  const hasEnded = truth.times[row] <= horizon() && truth.codes[row] > 0;
  if (truth.entries[row] >= horizon() || (truth.times[row] < horizon() && !hasEnded)) return null;
  return own - Number(hasEnded && truth.codes[row] === state.view + 1);
}

const worstFifths = new Map();

// Without classes, whether it is among the fifth with the largest errors; null if that is unknown.
export function isWrong(row) {
  if (truth.classes) return classOf(row) !== truth.classes[row];
  const slot = slotOf(state.view);
  if (!worstFifths.has(slot)) {
    const known = everyone.map((one) => [errorOf(one), one]).filter(([error]) => error !== null);
    known.sort(([a], [b]) => Math.abs(b) - Math.abs(a));
    worstFifths.set(slot, new Map(known.map(([, one], i) => [one, i < known.length / 5])));
  }
  return worstFifths.get(slot).get(row) ?? null;
}

export function trueLabel(row, view = state.view) {
  if (truth.classes) return outcome.views[truth.classes[row]];
  if (truth.values) return truth.values[row * views + view];
  const ending = truth.codes[row] ? `${outcome.views[truth.codes[row] - 1]} at` : "no event by";
  return `${ending} ${timeName(truth.times[row])}`;
}

// Each has a `key`, a `name`, and a row's `value` or `photo`. `levels` are all that it can hold.
export function fields() {
  const classes = outcome.hasClasses && outcome.views;
  return [
    { key: "row", name: "Row", value: (row) => data.labels[row], levels: data.labels },
    data.photos && { name: "Photo", photo: (row) => data.photos[row] },
    {
      key: "prediction",
      name: predictionName(),
      value: (row) => predicted(row)[state.view],
      write: shownPrediction,
    },
    classes && {
      key: "class",
      name: "Predicted",
      value: (row) => classes[classOf(row)],
      levels: classes,
    },
    hasManyClasses && {
      key: "confidence",
      name: "Confidence",
      value: confidence,
      write: shownPrediction,
    },
    truth && {
      key: "truth",
      name: "True",
      value: (row) => trueLabel(row),
      order: truth.times && ((row) => truth.times[row]),
      levels: classes,
    },
    truth?.classes && {
      key: "result",
      name: "Result",
      value: (row) => (isWrong(row) ? "wrong" : "right"),
    },
    data.words && { key: "text", name: "Text", value: (row) => joinedText(wordsIn(row)) },
    ...inputs.map((one, i) =>
      one.noun === "patch"
        ? { name: one.name, photo: (row) => one.rows[row]?.photo }
        : one.noun !== "window" && {
            key: `input-${i}`,
            name: one.name,
            value: (row) => wording(one, row),
          },
    ),
    ...listedColumns.map((one, i) => ({
      key: `column-${i}`,
      name: one.name,
      value: (row) => (one.isDate ? written(one, cell(one, row)) : cell(one, row)),
      order: (row) => cell(one, row),
      levels: one.levels,
    })),
  ]
    .filter(Boolean)
    .map((one) => ({ write: shown, ...one }));
}
