// What each term of a glass box adds, or else each attribute in the chosen rows.

import { scatter, termChart } from "./charts.js";
import { cell, columnNamed, data, outcome, sources } from "./data.js";
import { button, card, explained, faint, html, inUnits, linked, scoreName } from "./dom.js";
import { chosenRows } from "./filters.js";
import { meansOf } from "./overview.js";
import { listSource } from "./rows.js";
import { evidence, state, update } from "./state.js";

const MOST_DOTS = 600;

function panelsCard(title, hint, items, draw) {
  const panel = (item, i) => {
    const [name, source, chart] = draw(item);
    return html(
      "div",
      {},
      source < 0 ? name : linked(name, () => listSource(source, -1), { id: `panel-${i}` }),
      chart,
    );
  };
  const more = () => update({ panels: state.panels + 6 }, { focus: `panel-${state.panels}` });
  return (
    items.length > 0 &&
    card(
      title,
      faint(hint),
      html("div", { class: "panels" }, items.slice(0, state.panels).map(panel)),
      items.length > state.panels && button("Show more", more, { id: "more" }),
    )
  );
}

function dots() {
  const rows = chosenRows();
  const sample = rows.filter((_, i) => i % Math.ceil(rows.length / MOST_DOTS) === 0);
  return panelsCard(
    `What each attribute adds to ${explained()}${inUnits()}`,
    "Each dot is one of the chosen rows. Dots above one value differ where the context changes its effect.",
    meansOf(rows, (entry) => Math.abs(evidence(entry))).order.filter((i) =>
      columnNamed.has(sources[i]),
    ),
    (source) => {
      const column = columnNamed.get(sources[source]);
      const points = sample
        .filter((row) => cell(column, row) !== null)
        .map((row) => [column.values[row], evidence(row * sources.length + source)]);
      return [column.name, source, scatter(column, points)];
    },
  );
}

export function terms() {
  const isOpposite = outcome.hasClasses && outcome.matrix.length === 1 && state.view === 0;
  const panels = data.panels[isOpposite ? 1 : state.view];
  if (!panels) return data.kind === "table" && !data.overall && dots();
  return panelsCard(
    `What each term adds to ${scoreName()}${inUnits(outcome.termUnits)}`,
    "The score is the sum of such terms. Bands are 95% intervals, and grey bars show the training rows. Filters do not change them. A row's reasons share a term of two columns between those, so their figures differ.",
    panels,
    (panel) => [
      panel.title,
      sources.findIndex((name) => panel.columns.includes(name)),
      termChart(panel, isOpposite ? -1 : 1),
    ],
  );
}
