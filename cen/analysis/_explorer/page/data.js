// The page's data, and what the reader has chosen.

const KINDS = { "<f4": Float32Array, "<f8": Float64Array, "<i4": Int32Array };

function unpack(_, value) {
  if (!value?.array) return value;
  const text = atob(value.bytes);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new KINDS[value.array](bytes.buffer);
}

export const data = JSON.parse(document.getElementById("data").textContent, unpack);
export const { outcome, truth, sources } = data;
export const columns = data.columns ?? [];
export const columnNamed = new Map(columns.map((one) => [one.name, one]));
export const views = outcome.views.length;
export const range = (count) => Array.from({ length: count }, (_, i) => i);
export const sum = (values) => values.reduce((a, b) => a + b, 0);
export const largest = (values) => values.reduce((a, b) => (b > a ? b : a), -Infinity);
export const everyone = range(data.labels.length);

export const state = {
  tab: "model",
  view: outcome.hasClasses && views === 2 ? 1 : 0,
  time: outcome.grid?.[Math.floor((outcome.grid.length - 1) / 2)],
  chosen: everyone, // the rows that pass the filters
  source: null, // the attribute or word whose rows are listed
  sort: { key: "row", sign: 1 },
  page: 0,
  row: 0,
  pinned: null,
  panels: 6,
};

// Calls `visit(source, entry)` for each of a row's parts.
export function eachPart(row, visit) {
  const start = data.starts ? data.starts[row] : row * sources.length;
  const end = data.starts ? data.starts[row + 1] : start + sources.length;
  for (let entry = start; entry < end; entry++) {
    visit(data.which ? data.which[entry] : entry - start, entry);
  }
}

// With many classes, a patch has a few codes: of a shared basis, and last of its row's own gap.
export function evidence(entry, view = state.view) {
  if (!data.basis) return data.evidence[entry * views + view];
  const rank = data.basis.length / views;
  const start = entry * (rank + 1);
  let total =
    data.evidence[start + rank] * data.rowGaps[Math.floor(entry / sources.length) * views + view];
  for (let code = 0; code < rank; code++) {
    total += data.evidence[start + code] * data.basis[code * views + view];
  }
  return total;
}

// A number, a level, or null where it is missing.
export function cell(column, row) {
  const value = column.values[row];
  if (column.levels) return column.levels[value] ?? null;
  return Number.isNaN(value) ? null : value;
}

export function scoresOf(row) {
  const width = outcome.matrix.length;
  return Array.from(outcome.scores.subarray(row * width, (row + 1) * width));
}

export const textOf = (row) =>
  data.gaps[row].map((gap, i) => gap + (data.words[row][i] ?? "")).join("");
export const pushOf = (row) => truth.push.subarray(row * views, (row + 1) * views);
export const isWrong = (row) => pushOf(row).some((one) => one !== 0);
