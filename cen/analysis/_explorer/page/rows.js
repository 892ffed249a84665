// The list of the rows that pass the filters.

import { data, eachPart, sources } from "./data.js";
import {
  card,
  controls,
  explained,
  faint,
  html,
  linked,
  scrolling,
  shown,
  stepper,
} from "./dom.js";
import { fields } from "./fields.js";
import { chosenRows, searchPattern } from "./filters.js";
import { evidence, openRow, state, UNFILTERED, update } from "./state.js";

const [PAGE, LONGEST, MOST_FIELDS] = [25, 160, 70];
const COLLATOR = new Intl.Collator("en", { numeric: true });

// What the chosen source adds to a row, or null if the row lacks it.
function sourceIn(row) {
  let found = null;
  eachPart(row, (source, entry) => {
    if (source === state.source) found += evidence(entry);
  });
  return found;
}

function listFields() {
  const [first, ...others] = fields();
  const adds = {
    key: "source",
    name: `${sources[state.source]} adds`,
    value: sourceIn,
    write: shown,
  };
  return state.source === null ? [first, ...others] : [first, adds, ...others];
}

let latest = {};

// The chosen rows, in the list's order.
export function listed() {
  const [chosen, key] = [chosenRows(), JSON.stringify([state.source, state.sort, state.isCentred])];
  if (latest.chosen !== chosen || latest.key !== key) latest = { chosen, key, rows: inOrder() };
  return latest.rows;
}

// Missing values come last.
function inOrder() {
  const all = listFields();
  const { order, value } = all.find((one) => one.key === state.sort.key) ?? all[0];
  const rows = chosenRows().filter((row) => state.source === null || sourceIn(row) !== null);
  const keyed = rows.map((row) => [(order || value)(row), row]);
  const compare = (a, b) => (typeof a === "string" ? COLLATOR.compare(a, b) : a - b);
  keyed.sort(([a], [b]) => (a === null) - (b === null) || state.sort.sign * compare(a, b));
  return keyed.map(([, row]) => row);
}

export const listSource = (source, sign, more = {}) =>
  update(
    { tab: "rows", source, sort: { key: "source", sign }, page: 0, ...more },
    { focus: "tab-rows" },
  );

// A text from a little before the searched words, which are marked.
function excerpt(text, pattern) {
  const start = pattern && text.length > 50 ? Math.max(0, text.search(pattern) - 20) : 0;
  const rest = text.slice(start, start + LONGEST);
  const pieces = pattern ? rest.split(pattern) : [rest];
  return [start > 0 && "…", pieces.map((one, i) => (i % 2 ? html("mark", {}, one) : one))];
}

function header({ key, name }) {
  const sign = state.sort.key === key ? state.sort.sign : 0;
  const sort = () => update({ sort: { key, sign: -sign || 1 }, page: 0 });
  const text = `${name}${[" ▼", "", " ▲"][sign + 1]}`;
  return html(
    "th",
    { "aria-sort": ["descending", null, "ascending"][sign + 1] },
    key ? linked(text, sort, { id: `sort-${key}` }) : name,
  );
}

export function rowsTab() {
  const [rows, own, pattern] = [listed(), listFields().slice(0, MOST_FIELDS), searchPattern()];
  const page = Math.min(state.page, Math.max(0, Math.ceil(rows.length / PAGE) - 1));
  const start = page * PAGE;
  const content = ({ key, photo, value, write }, row) => {
    if (photo) return photo(row) && html("img", { src: photo(row), alt: "" });
    // A click on the button reaches the line, as any other on it does.
    if (key === "row") return linked(data.labels[row], () => {}, { id: `open-${row}` });
    return typeof value(row) === "string" ? excerpt(value(row), pattern) : write(value(row));
  };
  const lines = rows.slice(start, start + PAGE).map((row) =>
    html(
      "tr",
      { onclick: () => openRow(row) },
      own.map((one) => html("td", {}, content(one, row))),
    ),
  );
  const turn = (text, step, isOpen) =>
    stepper(text, text.toLowerCase(), isOpen && (() => update({ page: page + step })));
  const forget = () =>
    update({ source: null, sort: UNFILTERED.sort, page: 0 }, { focus: "tab-rows" });
  return card(
    `Rows ${shown(Math.min(start + 1, rows.length))} to ${shown(start + lines.length)} of ${shown(rows.length)}`,
    state.source === null
      ? faint("Choose a row to see its reasons, or a heading to sort.")
      : faint(
          `What ${sources[state.source]} adds to ${explained()}. `,
          linked("Back to the plain list", forget),
        ),
    scrolling(
      html(
        "table",
        { class: "list" },
        html("thead", {}, html("tr", {}, own.map(header))),
        html("tbody", {}, lines),
      ),
    ),
    controls(turn("Previous", -1, start > 0), turn("Next", 1, start + PAGE < rows.length)),
  );
}
