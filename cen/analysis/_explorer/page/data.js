// The page's data.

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
export const listedColumns = data.subgroups ? [data.subgroups, ...columns] : columns;
export const views = outcome.views.length;
export const slots = views * (outcome.times?.length ?? 1); // each view, at each time
export const range = (count) => Array.from({ length: count }, (_, i) => i);
export const sum = (values) => values.reduce((a, b) => a + b, 0);
export const largest = (values) => values.reduce((a, b) => (b > a ? b : a), -Infinity);
export const everyone = range(data.labels.length);

export const mean = (values) => sum(values) / values.length;

// Calls `visit(source, entry)` for each of a row's parts.
export function eachPart(row, visit) {
  const start = data.starts ? data.starts[row] : row * sources.length;
  const end = data.starts ? data.starts[row + 1] : start + sources.length;
  for (let entry = start; entry < end; entry++) {
    visit(data.which ? data.which[entry] : entry - start, entry);
  }
}

// With many classes, a patch has a few codes: of a shared basis, and last of its row's own gap.
export function storedEvidence(entry, slot) {
  if (!data.basis) return data.evidence[entry * slots + slot];
  const rank = data.basis.length / views;
  const start = entry * (rank + 1);
  let total =
    data.evidence[start + rank] * data.rowGaps[Math.floor(entry / sources.length) * views + slot];
  for (let code = 0; code < rank; code++) {
    total += data.evidence[start + code] * data.basis[code * views + slot];
  }
  return total;
}

// A number, a level, or null where it is missing.
export function cell(column, row) {
  const value = column.values[row];
  if (column.levels) return column.levels[value] ?? null;
  return Number.isNaN(value) ? null : value;
}

export function scoresOf(row, all = outcome.scores) {
  const width = outcome.matrix.length;
  return Array.from(all.subarray(row * width, (row + 1) * width));
}

export const joinedText = ({ words, gaps }) =>
  gaps.map((gap, i) => gap + (words[i] ?? "")).join("");
export const wordsIn = (row) => ({ words: data.words[row], gaps: data.gaps[row] });
