// The frame around the tabs, and the page on paper.

import { data, everyone, outcome, views } from "./data.js";
import { button, cards, controls, faint, field, html, select, shown, timeName } from "./dom.js";
import { chosenRows, filterBar, isFiltered } from "./filters.js";
import { inputCards } from "./inputs.js";
import { lookedUp, overview } from "./overview.js";
import { peersTab } from "./peers.js";
import { reasonsCard, rowTab, shownRow } from "./row.js";
import { rowsTab } from "./rows.js";
import { hasManyClasses, readAddress, state, update, viewOf } from "./state.js";
import { terms } from "./terms.js";
import { verdictTab } from "./verdict.js";

const modelTab = () => chosenRows().length > 0 && [overview(), terms()];
const TABS = [
  data.verdict && ["verdict", "The verdict", verdictTab],
  ["model", "The model", modelTab],
  ["rows", "The rows", rowsTab],
  ["row", "One row", rowTab],
  data.peers && ["peers", "Against other methods", peersTab],
].filter(Boolean);
const MOST_PRINTED = 30;

function tabButton([tab, name], place) {
  const onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const [next] = TABS.at((place + step) % TABS.length);
    if (step) update({ tab: next }, { focus: `tab-${next}` });
  };
  const isOpen = tab === state.tab;
  const more = { role: "tab", "aria-selected": String(isOpen), tabindex: isOpen ? 0 : -1 };
  return button(name, () => update({ tab }), { id: `tab-${tab}`, onkeydown, ...more });
}

function choices() {
  const row = hasManyClasses && state.tab === "row" ? shownRow() : undefined;
  const [key, view] = row === undefined ? ["view", state.view] : ["rowView", viewOf(row)];
  const origins = ["the mean score", `${data.origin}, as in Python`];
  return controls(
    views > 1 &&
      field(
        "Explain",
        select("view", outcome.views, (i) => update({ [key]: i }), view),
      ),
    outcome.times &&
      field(
        "Risk by",
        select("time", outcome.times.map(timeName), (time) => update({ time }), state.time),
      ),
    data.means &&
      field(
        "Measure from",
        select("origin", origins, (i) => update({ isCentred: !i }), Number(!state.isCentred)),
      ),
  );
}

const [heading, filters, paper] = [html("div"), html("div"), html("div", { id: "paper" })];
const count = html("p", { id: "count", class: "faint", "aria-live": "polite" });
const content = html("main", { id: "content", role: "tabpanel", tabindex: -1 });
const countText = () =>
  `${shown(chosenRows().length)} of ${shown(everyone.length)} rows pass the filters.`;

function redraw({ focus, isTyping } = {}) {
  const active = document.activeElement;
  const scrolled = content.querySelector(".scroll")?.scrollLeft ?? 0;
  heading.replaceChildren(
    choices(),
    html("div", { class: "tabs", role: "tablist" }, TABS.map(tabButton)),
  );
  if (!isTyping) filters.replaceChildren(filterBar());
  count.textContent = isFiltered() ? countText() : "";
  content.replaceChildren(
    html("div", {}, lookedUp(), TABS.find(([tab]) => tab === state.tab)[2]()),
  );
  if (scrolled) content.querySelector(".scroll")?.scrollTo(scrolled, 0);
  if (focus || !active.isConnected) {
    (document.getElementById(focus ?? active.id) ?? content).focus({ preventScroll: true });
  }
}

function followAddress() {
  try {
    readAddress();
    redraw();
  } catch {
    // The address is of another page that once had this name.
    readAddress("");
    redraw();
  }
}

// A report prints all its rows, and an explorer the one that is open.
function fillPaper() {
  const rows = data.overall
    ? everyone.slice(0, MOST_PRINTED)
    : [shownRow()].filter((one) => one !== undefined);
  const each = rows.map((row) =>
    cards(reasonsCard(row, viewOf(row)), inputCards(row, viewOf(row))),
  );
  const left =
    data.overall &&
    everyone.length > rows.length &&
    faint(`Only the first ${MOST_PRINTED} rows are printed.`);
  const all = [
    data.verdict && verdictTab(),
    isFiltered() && faint(countText()),
    modelTab(),
    each,
    left,
    data.peers && [html("h2", {}, "Against other methods"), peersTab()],
  ];
  paper.replaceChildren(html("div", {}, all));
  for (const one of paper.querySelectorAll("details")) one.open = true;
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
}

document.body.append(
  html(
    "header",
    {},
    html("h1", {}, data.title),
    button("Light or dark", switchTheme, { id: "theme" }),
  ),
  faint(
    `This page holds ${shown(data.held)} of ${shown(data.total)} rows`,
    data.owners ? ", and lists each of their steps as a row. " : ". ",
    "It contains those rows' data, so share it only as you would share them.",
    outcome.note && ` ${outcome.note}.`,
    !data.verdict && " Nothing has checked these explanations: pass the targets for a verdict.",
  ),
  html("div", { id: "screen" }, heading, filters, count, content),
  paper,
);
document.addEventListener("redraw", ({ detail }) => redraw(detail));
addEventListener("popstate", followAddress);
addEventListener("beforeprint", fillPaper);
addEventListener("afterprint", () => paper.replaceChildren());
followAddress();
