// What a prediction is the sum of: for one row, and for the difference between two.

import {
  cell,
  columnNamed,
  data,
  eachPart,
  largest,
  outcome,
  range,
  scoresOf,
  slots,
  sources,
  sum,
} from "./data.js";
import {
  bar,
  colour,
  faint,
  headings,
  html,
  inUnits,
  line,
  number,
  shownPrediction,
  signed,
  written,
} from "./dom.js";
import { inView, isScore, predict, run, shareOut } from "./model.js";
import { evidence, horizon, meanOf, slotOf, state } from "./state.js";

const SHOWN_PARTS = 12;
const OTHER_LINES = {
  offset: "Exposure or offset",
  own: "The context's own part",
  gap: outcome.gap,
};

// What the reasons add up to: a score, or a risk in percent.
const totalOf = (scores, view) =>
  outcome.times ? 100 * predict(scores, horizon())[view] : inView(scores, view);

// With `isCentred`, every row starts from the mean score, and so the bias's change is a line.
function account(scores, view, contributions, { bias, ...others }) {
  const found = { scores, view, contributions, others, start: bias, total: totalOf(scores, view) };
  if (!state.isCentred) return found;
  const own = bias + (others.own ?? 0) - data.means.bias[view];
  const isOwn = others.own !== undefined || Math.abs(own) > 1e-5 * (1 + Math.abs(bias));
  return {
    ...found,
    start: data.means.total[view],
    others: { ...others, own: isOwn ? own : undefined },
  };
}

export function storedAccount(row, view) {
  const contributions = [];
  eachPart(row, (_, entry) => contributions.push(evidence(entry, view)));
  const names = ["bias", ...Object.keys(OTHER_LINES)];
  const lines = names.map((name) => [name, data[name]?.[row * slots + slotOf(view)]]);
  return account(scoresOf(row), view, contributions, Object.fromEntries(lines));
}

// The same for a Map from columns to values, which the glass box runs on.
export function computedAccount(values, view) {
  const { scores, start, moves, offset } = run(values);
  const figure = (own) => totalOf(own, view);
  const sizes = outcome.times ? shareOut(figure, start, moves) : moves.map(figure);
  const contributions = sizes.map((one, source) => one - meanOf(source, view));
  return account(scores, view, contributions, { bias: figure(start) - (offset ?? 0), offset });
}

export const valueText = (name, row) =>
  columnNamed.has(name) ? written(columnNamed.get(name), cell(columnNamed.get(name), row)) : "";

// The largest of `sizes` and all that are `kept`; then the `others`, and what is left of `whole`.
function steps(sizes, kept, others, whole) {
  const order = range(sizes.length).sort((a, b) => Math.abs(sizes[b]) - Math.abs(sizes[a]));
  const parts = order.filter((part, rank) => rank < SHOWN_PARTS || kept.has(part));
  const found = parts.map((part) => ({ part, size: sizes[part] }));
  for (const [key, name] of Object.entries(OTHER_LINES)) {
    if (others[key] !== undefined) found.push({ name, size: others[key] });
  }
  const size = whole - sum(found.map((one) => one.size));
  const isLeft = parts.length < sizes.length || Math.abs(size) > 1e-4 * (1 + Math.abs(whole));
  return isLeft ? [...found, { name: "Everything else", size }] : found;
}

const writerOf = (lines) => signed(largest(lines.map(({ size }) => Math.abs(size))) / 2);

function startNote({ view, others }) {
  if (state.isCentred) {
    const means =
      outcome.matrix.length > 1 ? Array.from(data.means.total) : [data.means.total.at(-1)];
    const meaning = !isScore && others.offset === undefined;
    const stands = meaning ? `, which stands for ${shownPrediction(predict(means)[view])}` : "";
    const empty = data.inputs.length
      ? ` without their ${data.inputs.map((one) => one.name).join(" and ")}`
      : "";
    return `The starting point is the rows' mean score${empty}${stands}. Each column is measured from its own mean.`;
  }
  if (data.kind !== "table")
    return `The starting point is what is left without any ${data.noun ?? "patch"}.`;
  return `The starting point is that of a row with ${data.origin}.`;
}

// `changed` has the parts that are shown whatever their size.
export function waterfall(names, found, changed = new Set()) {
  const { contributions, others, start, total } = found;
  const lines = steps(contributions, changed, others, total - start);
  const ends = [start];
  for (const { size } of lines) ends.push(ends.at(-1) + size);
  const [low, high] = [-largest(ends.map((one) => -one)), largest(ends)];
  const at = (value) => (value - low) / (high - low || 1);
  const write = writerOf(lines);
  const drawn = (name, from, to, value, kind) => {
    const mark = bar(at(from), at(to), from === to ? "var(--ink)" : colour(value));
    return html("tr", { class: kind }, html("th", {}, name), mark, number(write(value)));
  };
  const table = html(
    "table",
    { class: "reasons" },
    drawn("Starting point", start, start, start),
    lines.map(({ part, name, size }, i) =>
      drawn(name ?? names[part], ends[i], ends[i + 1], size, changed.has(part) && "changed"),
    ),
    drawn(isScore ? "Sum" : `Sum${inUnits()}`, total, total, total, "total"),
  );
  return [table, faint(startNote(found))];
}

// Each source's part of the way from the row `from` to the row `to`.
export function differences(from, to, view) {
  const [a, b] = [from, to].map((row) => storedAccount(row, view));
  const sizes = new Map();
  for (const [row, sign] of [
    [from, -1],
    [to, 1],
  ]) {
    eachPart(row, (source, entry) =>
      sizes.set(source, (sizes.get(source) ?? 0) + sign * evidence(entry, view)),
    );
  }
  const names = [...sizes.keys()].map((source) => sources[source]);
  const others = Object.keys(OTHER_LINES)
    .filter((key) => (a.others[key] ?? b.others[key]) !== undefined)
    .map((key) => [key, (b.others[key] ?? 0) - (a.others[key] ?? 0)]);
  const [whole, first] = [b.total - a.total, b.start - a.start];
  const lines = steps([...sizes.values()], new Set(), Object.fromEntries(others), whole - first);
  if (first) lines.unshift({ name: "Starting point", size: first });
  const [write, width] = [
    writerOf(lines),
    largest([whole, ...lines.map((one) => one.size)].map(Math.abs)),
  ];
  const cells = (size) => [
    bar(0.5, 0.5 + size / (2 * width || 1), colour(size)),
    number(write(size)),
  ];
  return html(
    "table",
    { id: "differences" },
    headings(["", data.labels[from], data.labels[to], "", "Difference"]),
    lines.map(({ part, name, size }) =>
      line(
        name ?? names[part],
        [from, to].map((row) => number(valueText(names[part], row))),
        cells(size),
      ),
    ),
    html(
      "tr",
      { class: "total" },
      html("th", {}, `Sum${inUnits()}`),
      [a, b].map((one) => number(write(one.total))),
      cells(whole),
    ),
  );
}
