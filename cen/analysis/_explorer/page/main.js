// The frame around the tabs.

import { data, everyone, outcome, state, views } from "./data.js";
import { button, faint, field, html, select, shown, timeName, update } from "./dom.js";
import { modelTab } from "./overview.js";
import { peersTab } from "./peers.js";
import { rowTab } from "./row.js";
import { filterBar, rowsTab } from "./rows.js";

const TABS = [
  ["model", "The model", modelTab],
  ["rows", "The rows", rowsTab],
  ["row", "One row", rowTab],
  data.peers && ["peers", "Against other methods", peersTab],
].filter(Boolean);

const tabButtons = TABS.map(([tab, name], place) => {
  const onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const [next] = TABS.at((place + step) % TABS.length);
    if (step) update({ tab: next }, `tab-${next}`);
  };
  return button(name, () => update({ tab }), { id: `tab-${tab}`, role: "tab", onkeydown });
});
const filters = html("div", {}, filterBar());
const count = html("p", { id: "count", class: "faint", "aria-live": "polite" });
const content = html("main", { role: "tabpanel" });

function redraw(focus = document.activeElement.id) {
  const place = TABS.findIndex(([tab]) => tab === state.tab);
  for (const [i, one] of tabButtons.entries()) {
    one.setAttribute("aria-selected", i === place);
    one.tabIndex = i === place ? 0 : -1;
  }
  if (views > 1) document.getElementById("view").selectedIndex = state.view;
  const chosen = state.chosen.length;
  filters.hidden = place > 1;
  count.hidden = filters.hidden || chosen === everyone.length;
  count.textContent = `${shown(chosen)} of ${shown(everyone.length)} rows pass the filters.`;
  content.replaceChildren(html("div", {}, (chosen > 0 || filters.hidden) && TABS[place][2]()));
  if (focus) document.getElementById(focus)?.focus({ preventScroll: true });
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
}

const { grid } = outcome;
const held = `${shown(everyone.length)} of ${shown(data.total)} rows`;
document.body.append(
  html(
    "header",
    {},
    html("h1", {}, data.title),
    button("Light or dark", switchTheme, { id: "theme" }),
  ),
  faint(
    `This page holds ${held}. It contains those rows' data, so share it only as you would share them.` +
      (outcome.note ? ` ${outcome.note}.` : ""),
  ),
  html(
    "div",
    { class: "controls" },
    views > 1 &&
      field(
        "Explain",
        select("view", outcome.views, (view) => update({ view }), state.view),
      ),
    grid &&
      field(
        "Risk by",
        select(
          "time",
          grid.map(timeName),
          (i) => update({ time: grid[i] }),
          grid.indexOf(state.time),
        ),
      ),
  ),
  html("div", { class: "tabs", role: "tablist" }, tabButtons),
  filters,
  count,
  content,
);
document.addEventListener("redraw", ({ detail }) => redraw(detail ?? undefined));
redraw();
