// The model: what matters to the chosen rows, beside all rows.

import { data, eachPart, everyone, largest, mean, range, sources, truth, views } from "./data.js";
import {
  bar,
  card,
  cards,
  colour,
  explained,
  faint,
  figure,
  headings,
  html,
  inUnits,
  line,
  linked,
  number,
  percent,
  predictionName,
  shown,
  shownPrediction,
  signed,
  viewName,
} from "./dom.js";
import { isWrong } from "./fields.js";
import { chosenRows, folded, isFiltered } from "./filters.js";
import { textColumns } from "./inputs.js";
import { markedPhoto } from "./marks.js";
import { classOf } from "./model.js";
import { listSource } from "./rows.js";
import { evidence, openRow, predicted, state, update } from "./state.js";

const TOP_COUNT = 12;
const UNSEEN = 4; // a word is ranked as if it also occurred so often with no evidence

// The page's own parts, in the form of a text column's.
const MAIN = { sources, eachPart, noun: data.noun, adds: (entry) => evidence(entry) };

// For each source: how often it occurs, the mean of `size(entry, row)`, and what ranks it.
export function meansOf(rows, size, { sources, eachPart } = MAIN) {
  const [totals, counts] = [0, 0].map(() => new Float64Array(sources.length));
  for (const row of rows) {
    eachPart(row, (source, entry) => {
      totals[source] += size(entry, row);
      counts[source]++;
    });
  }
  const ranks = totals.map((one, i) => one / (counts[i] + UNSEEN));
  const order = range(sources.length)
    .filter((i) => ranks[i] > 0)
    .sort((a, b) => ranks[b] - ranks[a]);
  return { counts, order, means: totals.map((one, i) => one / counts[i]) };
}

// `open` gets the source that the reader chooses. The figures are the means times `sign`.
function ranking(id, { rows, all, size, paint, open, sign, parts = MAIN }) {
  if (data.kind === "photo") return gallery(id, rows, size);
  const { counts, order, means } = meansOf(rows, size, parts);
  const others = isFiltered() && meansOf(all, size, parts).means;
  const top = order.slice(0, TOP_COUNT);
  // The lists for and against stand side by side, and so share a scale.
  const opposite = sign ? meansOf(rows, (entry, row) => -size(entry, row), parts).order : [];
  const scaled = [...top, ...opposite.slice(0, TOP_COUNT)];
  const width = largest(scaled.flatMap((i) => [means[i], others ? others[i] : 0]).map(Math.abs));
  const write = (value) =>
    sign ? signed(width)(sign * value) : signed(width)(value).replace("+", "");
  const everyones = (i) =>
    html("div", { class: "everyone", style: `width:${Math.max(0, (100 * others[i]) / width)}%` });
  const lines = top.map((i) =>
    line(
      linked(parts.sources[i], () => open(i), { id: `${id}-${i}` }),
      bar(0, means[i] / width, paint, others && everyones(i)),
      number(write(means[i])),
      others && number(write(others[i]), "faint"),
      parts.noun && number(shown(counts[i]), "faint"),
    ),
  );
  const names = ["", "", others ? "chosen" : "mean", others && "all", parts.noun && "times"];
  const header = (others || parts.noun) && headings(names.filter((one) => typeof one === "string"));
  return top.length ? html("table", { id }, header, lines) : faint("Nothing.");
}

// The photos with the strongest patches, each with that patch lit.
function gallery(id, rows, size) {
  const found = rows.map((row) => {
    let best = { row, size: -Infinity };
    eachPart(row, (place, entry) => {
      if (size(entry, row) > best.size) best = { row, place, size: size(entry, row) };
    });
    return best;
  });
  const top = found
    .filter((one) => one.size > 0)
    .sort((a, b) => b.size - a.size)
    .slice(0, TOP_COUNT);
  const tiles = top.map(({ row, place }) => {
    const marks = sources.map((_, i) => i === place && { class: "spot" });
    const open = () => openRow(row, id === "mistakes" ? classOf(row) : state.view);
    return linked(markedPhoto(data.photos[row], marks), open, {
      id: `${id}-${row}`,
      "aria-label": `Row ${data.labels[row]}`,
    });
  });
  return html("div", { id, class: "gallery" }, tiles);
}

// The searched word's mean evidence, wherever the texts have that word.
export const lookedUp = () =>
  (data.words ? [MAIN] : textColumns).map((parts) => {
    const source = parts.sources.findIndex((one) => folded(one) === folded(state.search));
    if (source < 0 || !state.search.trim()) return null;
    const { counts, means } = meansOf(chosenRows(), parts.adds, parts);
    if (!counts[source]) return null;
    const [size, times] = [signed(Math.abs(means[source]))(means[source]), shown(counts[source])];
    const list = () => listSource(source, means[source] > 0 ? -1 : 1);
    return html(
      "p",
      { class: "word" },
      `“${parts.sources[source]}”${parts.name ? ` in ${parts.name}` : ""} adds ${size} to ${explained()} on average. Times that it occurs: ${times}. `,
      parts === MAIN && linked("List what it adds", list, { id: "list-word" }),
    );
  });

function performance() {
  const both = (name, write, value) => {
    const of = (rows) => rows.map(value).filter((one) => one !== null);
    return (
      of(chosenRows()).length > 0 &&
      figure(name, [
        write(mean(of(chosenRows()))),
        isFiltered() && html("small", { class: "faint" }, ` all: ${write(mean(of(everyone)))}`),
      ])
    );
  };
  return card(
    isFiltered() ? "The chosen rows" : "All rows",
    html(
      "div",
      { class: "figures", id: "figures" },
      both(`${predictionName()}, on average`, shownPrediction, (row) => predicted(row)[state.view]),
      truth?.classes && both("Right", percent, (row) => 1 - isWrong(row)),
      truth && !truth.classes && isFiltered() && both("Among the largest errors", percent, isWrong),
    ),
  );
}

function importance() {
  if (data.kind !== "table") return bothWays(MAIN, "", (i, sign) => listSource(i, -sign));
  const hint = `How far each moves ${explained()} in a typical row, up or down${inUnits()}. Choose one to list its rows.`;
  const [size, open] = [(entry) => Math.abs(evidence(entry)), (i) => listSource(i, -1)];
  const options = { rows: chosenRows(), all: everyone, size, paint: "var(--mark)", open };
  return card("What matters most", faint(hint), ranking("importance", options));
}

// The words or patches that raise the score most, and those that lower it.
function bothWays(parts, ending, open) {
  const hint = parts.noun
    ? `What a ${parts.noun} adds where it occurs${inUnits()}. A rare one stands lower in the list. Search for any other.`
    : "The strongest patches, one from each photo.";
  return Object.entries({ for: 1, against: -1 }).map(([word, sign]) => {
    const size = (entry, row) => sign * parts.adds(entry, row);
    const options = { rows: chosenRows(), all: everyone, size, paint: colour(sign), sign, parts };
    return card(
      parts.name
        ? `What ${sign > 0 ? "raises" : "lowers"} ${explained()}, in ${parts.name}`
        : `Evidence ${word} ${viewName()}`,
      faint(hint),
      ranking(word + ending, { ...options, open: (i) => open(i, sign) }),
    );
  });
}

function wordsOfColumn(parts, place) {
  const open = (i) =>
    update({ tab: "rows", search: parts.sources[i], page: 0 }, { focus: "tab-rows" });
  return cards(bothWays(parts, `-in-${place}`, open));
}

// Only for classes: a number's error has no part that the reasons could be blamed for.
function mistakes() {
  const rows = chosenRows().filter(isWrong);
  const size = (entry, row) =>
    (evidence(entry, classOf(row)) - evidence(entry, truth.classes[row])) / (views > 2 ? 1 : 2);
  const hint = `In the ${shown(rows.length)} rows that it gets wrong, the mean push toward its answer and away from the true one${inUnits()}.`;
  const open = (i) => listSource(i, -1, { isWrong: true });
  return card(
    "What pushes its mistakes",
    faint(rows.length ? hint : "None of these rows is a mistake."),
    rows.length > 0 &&
      ranking("mistakes", { rows, all: everyone.filter(isWrong), size, paint: "var(--up)", open }),
  );
}

// For a report, whose few rows would say little.
function overall({ names, sizes, of }) {
  const write = (value) => signed(largest(sizes))(value).replace("+", "");
  const lines = names.map((name, i) =>
    line(name, bar(0, sizes[i] / largest(sizes), "var(--mark)"), number(write(sizes[i]))),
  );
  return card(
    "What matters most",
    faint(
      `How far each moves a score, on average over ${data.words ? "those of the" : "all"} ${shown(data.total)} rows${data.words ? " that have it" : ""}. These are ${names.length} of ${shown(of)}, as Python measures them, whatever is chosen above.`,
    ),
    html("table", { id: "importance" }, lines),
  );
}

export const overview = () =>
  data.overall
    ? cards(overall(data.overall))
    : [
        cards(performance()),
        cards(importance(), truth?.classes && mistakes()),
        textColumns.map(wordsOfColumn),
      ];
