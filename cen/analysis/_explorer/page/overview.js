// The model: what matters to the chosen rows, beside all rows.

import { patch, photo, scatter, termChart } from "./charts.js";
import {
  cell,
  columnNamed,
  data,
  eachPart,
  everyone,
  evidence,
  isWrong,
  largest,
  outcome,
  range,
  sources,
  state,
  sum,
  truth,
  views,
} from "./data.js";
import {
  bar,
  button,
  card,
  cards,
  colour,
  faint,
  figure,
  html,
  inUnits,
  linked,
  percent,
  predictionName,
  shown,
  shownPrediction,
  signed,
  update,
  viewName,
} from "./dom.js";
import { predicted } from "./model.js";

const TOP_COUNT = 12;
const isFiltered = () => state.chosen.length < everyone.length;
const mean = (rows, value) => sum(rows.map(value)) / rows.length;
const listRows = (source, more = {}) =>
  update({ tab: "rows", source, sort: { key: "source", sign: -1 }, page: 0, ...more }, "tab-rows");

// For each source, the mean of `size(entry, row)`. A rare word's is pulled toward zero.
function meansOf(rows, size) {
  const totals = new Float64Array(sources.length);
  const counts = new Float64Array(sources.length).fill(data.kind === "text" ? 4 : 0);
  for (const row of rows) {
    eachPart(row, (source, entry) => {
      totals[source] += size(entry, row);
      counts[source]++;
    });
  }
  return totals.map((one, i) => one / counts[i]);
}

const ranked = (sizes) =>
  range(sizes.length)
    .filter((i) => sizes[i] > 0)
    .sort((a, b) => sizes[b] - sizes[a]);

function ranking(id, rows, all, size, paint) {
  if (data.kind === "photo") return gallery(id, rows, size);
  const own = meansOf(rows, size);
  const others = isFiltered() && meansOf(all, size);
  const top = ranked(own).slice(0, TOP_COUNT);
  const width = largest(top.flatMap((i) => [own[i], others ? others[i] : 0]));
  const write = (value) => signed(width)(value).replace("+", "");
  const lines = top.map((i) =>
    html(
      "tr",
      {},
      html(
        "th",
        {},
        linked(sources[i], () => listRows(i)),
      ),
      bar(
        0,
        own[i] / width,
        paint,
        others &&
          html("div", {
            class: "everyone",
            style: `width:${Math.max(0, (100 * others[i]) / width)}%`,
          }),
      ),
      html("td", { class: "number" }, write(own[i])),
      others && html("td", { class: "number faint" }, write(others[i])),
    ),
  );
  const headers = ["", "", "chosen", "all"].map((text) => html("th", { class: "number" }, text));
  return top.length
    ? html("table", { id }, others && html("thead", {}, html("tr", {}, headers)), lines)
    : faint("Nothing.");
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
  const tiles = top.map(({ row, place }) =>
    linked(photo(row, [patch(place, { class: "spot" })]), () => listRows("strongest", { row })),
  );
  return html("div", { id, class: "gallery" }, tiles);
}

function performance() {
  const both = (name, write, value) =>
    figure(name, [
      write(mean(state.chosen, value)),
      isFiltered() && html("small", { class: "faint" }, ` all: ${write(mean(everyone, value))}`),
    ]);
  const rate = outcome.hasClasses
    ? ["Right", (row) => 1 - isWrong(row)]
    : ["Among the largest errors", isWrong];
  return card(
    isFiltered() ? "The chosen rows" : "All rows",
    html(
      "div",
      { class: "figures", id: "figures" },
      both(`${predictionName()}, on average`, shownPrediction, (row) => predicted(row)[state.view]),
      truth && (outcome.hasClasses || isFiltered()) && both(rate[0], percent, rate[1]),
    ),
    truth &&
      faint(
        `Over all rows on this page: ${truth.scores.map(([name, value]) => `${name} ${shown(value)}`).join("; ")}.`,
      ),
  );
}

function importance() {
  const list = (id, size, paint) => ranking(id, state.chosen, everyone, size, paint);
  if (data.kind === "table") {
    const hint = `How far each moves the score of ${viewName()} in a typical row, up or down${inUnits()}. Choose one to list its rows.`;
    return card(
      "What matters most",
      faint(hint),
      list("importance", (entry) => Math.abs(evidence(entry)), "var(--mark)"),
    );
  }
  const hint =
    data.kind === "text"
      ? `What a ${data.noun} adds where it occurs${inUnits()}. A rare one counts for less. Choose one to list its rows.`
      : "The strongest patches, one from each photo.";
  return [
    ["for", 1],
    ["against", -1],
  ].map(([word, sign]) =>
    card(
      `Evidence ${word} ${viewName()}`,
      faint(hint),
      list(word, (entry) => sign * evidence(entry), colour(sign)),
    ),
  );
}

function mistakes() {
  const wrong = state.chosen.filter(isWrong);
  const size = (entry, row) => {
    if (!outcome.hasClasses) return evidence(entry) * truth.push[row * views + state.view];
    let total = 0;
    for (let view = 0; view < views; view++) {
      const push = truth.push[row * views + view];
      if (push) total += evidence(entry, view) * push;
    }
    return total;
  };
  const hint = outcome.hasClasses
    ? `In the ${shown(wrong.length)} rows that it gets wrong, the mean push toward its answer and away from the true one.`
    : `In the ${shown(wrong.length)} rows that are among the worst fifth, the mean push on ${viewName()} in the direction of its error.`;
  return card(
    "What pushes its mistakes",
    faint(wrong.length ? hint : "None of these rows is a mistake."),
    wrong.length > 0 && ranking("mistakes", wrong, everyone.filter(isWrong), size, "var(--up)"),
  );
}

function terms() {
  const isOpposite = outcome.matrix.length === 1 && state.view < views - 1;
  const panels = data.panels[isOpposite ? 1 : state.view];
  const sample = state.chosen.filter((_, i) => i % Math.ceil(state.chosen.length / 600) === 0);
  const sizes = meansOf(state.chosen, (entry) => Math.abs(evidence(entry)));
  const items = panels ?? ranked(sizes).filter((i) => columnNamed.has(sources[i]));
  if (!items.length) return null;
  const drawn = items.slice(0, state.panels).map((item) => {
    const source = panels ? sources.findIndex((name) => item.columns.includes(name)) : item;
    const title = panels ? item.title : sources[item];
    const heading = source < 0 ? title : linked(title, () => listRows(source));
    if (panels) return html("div", {}, heading, termChart(item, isOpposite ? -1 : 1));
    const column = columnNamed.get(title);
    const rows = sample.filter((row) => cell(column, row) !== null);
    return html(
      "div",
      {},
      heading,
      scatter(
        column,
        rows.map((row) => [column.values[row], evidence(row * sources.length + item)]),
      ),
    );
  });
  const hint = panels
    ? "The score is the sum of such terms. Bands are 95% intervals, and grey bars show the training rows. Filters do not change them. A term is measured from its own mean, and a row's reasons from the average row, so their figures differ."
    : "Each dot is one of the chosen rows. Dots above one value differ where other columns change its effect.";
  return card(
    `What each ${panels ? "term" : "attribute"} adds to the score of ${viewName()}${inUnits()}`,
    faint(hint),
    html("div", { class: "panels" }, drawn),
    items.length > state.panels &&
      button("Show more", () => update({ panels: state.panels + 6 }), { id: "more" }),
  );
}

export const modelTab = () => [
  cards(performance()),
  cards(importance(), truth && mistakes()),
  data.kind === "table" && terms(),
];
