// Other methods' explanations of a few rows, beside the test by removal.

import { data, eachPart, largest, outcome, range, sources, wordsIn } from "./data.js";
import {
  card,
  cards,
  faint,
  headings,
  html,
  line,
  linked,
  number,
  scrolling,
  shown,
  signed,
  tint,
} from "./dom.js";
import { chosenRows, folded } from "./filters.js";
import { colourKey, markedText, marksOf } from "./marks.js";
import { openRow } from "./state.js";

const METHODS = {
  cen: "This model's own",
  lime: "LIME",
  shap: "SHAP",
  gradient: "Integrated gradients",
  random: "Random",
};
const LOST = "Lost without it";
const agreement = ({ r }) => r?.toFixed(2) ?? "none, with so few parts";
const timeTaken = ({ seconds }) => `${shown(Math.round(1e4 * seconds) / 10)} ms`;

// The row's text, and each word's value from the parts'. A part may be a word wherever it stands.
function spread(row, parts) {
  const own = [];
  eachPart(row, (source) =>
    own.push(parts.findIndex((one) => folded(one) === folded(sources[source]))),
  );
  if (own.length === parts.length) return [wordsIn(row), (values) => values];
  if (new Set(own.filter((one) => one >= 0)).size < parts.length) {
    return [{ words: parts, gaps: parts.map((_, i) => (i ? " " : "")) }, (values) => values];
  }
  const times = own.map((part) => own.filter((one) => one === part).length);
  return [wordsIn(row), (values) => own.map((part, i) => (values[part] ?? 0) / times[i])];
}

function sentences({ row, parts, lost, methods }, size) {
  const [text, byWord] = spread(row, parts);
  const block = (name, values) => [faint(name), markedText(text, marksOf(byWord(values), size))];
  return [
    block(LOST, lost),
    methods.map((one) =>
      block(`${METHODS[one.name]}: agreement ${agreement(one)}, in ${timeTaken(one)}`, one.values),
    ),
    colourKey(size, ""),
  ];
}

function strongestParts({ parts, lost, methods }, size) {
  const [lists, write] = [[lost, ...methods.map((one) => one.values)], signed(size)];
  const order = range(parts.length).sort((a, b) => Math.abs(lost[b]) - Math.abs(lost[a]));
  const tinted = (value) =>
    html("td", { class: "number", style: `background:${tint(value / size, 45)}` }, write(value));
  const closing = (name, text) =>
    html(
      "tr",
      { class: "total" },
      html("th", {}, name),
      html("td"),
      methods.map((one) => number(text(one))),
    );
  return scrolling(
    html(
      "table",
      { class: "scores" },
      headings(["", LOST, ...methods.map((one) => METHODS[one.name])]),
      order.slice(0, 10).map((i) =>
        line(
          parts[i],
          lists.map((own) => tinted(own[i])),
        ),
      ),
      closing("Agreement with removal", agreement),
      closing("Time", timeTaken),
    ),
  );
}

function comparison(one) {
  const { row, toward, lost, methods } = one;
  const measured = methods.filter(({ name }) => name !== "random").map(({ values }) => values);
  const size = largest([lost, ...measured].map((values) => largest(values.map(Math.abs))));
  const open = () =>
    openRow(row, outcome.views.includes(toward) ? outcome.views.indexOf(toward) : null);
  return card(
    [linked(`Row ${data.labels[row]}`, open, { id: `peer-${row}` }), toward && `, for ${toward}`],
    (data.words ? sentences : strongestParts)(one, size),
  );
}

export function peersTab() {
  const { rows, notes, noun, samples } = data.peers;
  const chosen = rows.filter(({ row }) => chosenRows().includes(row));
  return [
    noun &&
      faint(
        `Each ${noun} was taken out in turn, and the whole model was run again. A true explanation follows what was lost: agreement is their correlation over all ${noun}s, and 1 is perfect. `,
        `A method that samples runs the model at least ${shown(samples)} times, or on every subset.`,
        outcome.times && ` The figures are scores, in ${outcome.termUnits}.`,
      ),
    notes.map((note) => faint(note)),
    noun && !rows.length && faint(`No row has two ${noun}s, so there is nothing to compare.`),
    chosen.length < rows.length &&
      faint(`The filters hide ${rows.length - chosen.length} of the ${rows.length} compared rows.`),
    chosen.map((one) => cards(comparison(one))),
  ];
}
