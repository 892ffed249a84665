// What the reader has chosen. The address holds it, so that Back, Forward and reloading work.

import { data, everyone, outcome, storedEvidence, views } from "./data.js";
import { classOf, predictedAt } from "./model.js";

export const hasManyClasses = outcome.hasClasses && views > 2;

function commonestClass() {
  const counts = outcome.views.map(() => 0);
  for (const row of everyone) counts[classOf(row)]++;
  return counts.indexOf(Math.max(...counts));
}

export const UNFILTERED = {
  search: "",
  predicted: null,
  confidence: [null, null],
  isWrong: null,
  where: [], // each a column's name, with a `level` or two `ends`
  source: null, // the attribute or word whose rows are listed
  sort: { key: "row", sign: 1 },
  page: 0,
};
const FIRST = {
  ...UNFILTERED,
  tab: data.verdict ? "verdict" : "model",
  view: hasManyClasses ? commonestClass() : Number(outcome.hasClasses),
  time: Math.floor(((outcome.times?.length ?? 1) - 1) / 3),
  isCentred: Boolean(data.means),
  row: 0,
  rowView: null, // of many classes, the one that is explained, if not the row's own
  rival: null,
  pinned: null,
  panels: 6,
};
export const state = { ...FIRST };

export const horizon = () => outcome.times?.[state.time];
export const slotOf = (view) => state.time * views + view;
export const predicted = (row) => predictedAt(row, horizon());
export const meanOf = (source, view) =>
  state.isCentred ? data.means.evidence[source * views + view] : 0;
export const evidence = (entry, view = state.view) =>
  storedEvidence(entry, slotOf(view)) - meanOf(entry % data.sources.length, view);

// A notebook's frame has no address, and its history is the notebook's.
const hasAddress = location.protocol !== "about:";

export function readAddress(hash = location.hash) {
  Object.assign(state, FIRST);
  for (const [name, text] of new URLSearchParams(hash.slice(1))) {
    if (Object.hasOwn(FIRST, name)) state[name] = JSON.parse(text);
  }
  const counts = { view: views, rowView: views, rival: views, pinned: everyone.length };
  Object.assign(counts, { time: outcome.times?.length ?? 1, source: data.sources.length });
  for (const [name, count] of Object.entries(counts)) {
    const value = state[name];
    if (!(Number.isInteger(value) && value >= 0 && value < count)) state[name] = FIRST[name];
  }
}

// Changes the state and draws the page. Typing is no step in the history, and keeps its field.
export function update(changes, { focus, isTyping = false } = {}) {
  Object.assign(state, changes);
  const written = Object.keys(FIRST).map((name) => [name, JSON.stringify(state[name])]);
  const changed = written.filter(([name, text]) => text !== JSON.stringify(FIRST[name]));
  const hash = `#${new URLSearchParams(changed)}`;
  if (hasAddress && hash !== (location.hash || "#")) {
    history[isTyping ? "replaceState" : "pushState"](null, "", hash);
  }
  document.dispatchEvent(new CustomEvent("redraw", { detail: { focus, isTyping } }));
}

export function openRow(row, view = null, focus = "tab-row") {
  const chosen = hasManyClasses ? { rowView: view } : { view: view ?? state.view };
  update({ tab: "row", row, rival: null, ...chosen }, { focus });
}

// The view that a row is explained in.
export const viewOf = (row) =>
  hasManyClasses ? (state.rowView ?? classOf(state.pinned ?? row)) : state.view;
