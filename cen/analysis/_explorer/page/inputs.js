// A row's texts, photos and series, with the evidence of their parts.

import { data, joinedText, largest, range, slots, sum } from "./data.js";
import { card, faint, html, shown, signed, svg } from "./dom.js";
import { markedPhoto, markedText, marksOf } from "./marks.js";
import { slotOf, state } from "./state.js";

export const inputs = data.inputs ?? [];
export const wording = (input, row) => (input.rows[row]?.words ? joinedText(input.rows[row]) : "");

// A text column's distinct words, and what each adds: by itself, and through the weights.
function vocabularyOf({ name, noun, changed, rows }) {
  const [known, terms] = [new Map(), range(changed.length + 1)];
  const numbered = (word) => known.get(word) ?? known.set(word, known.size).size - 1;
  const which = rows.map((own) => (own?.words ?? []).map((one) => numbered(one.toLowerCase())));
  const at = (place, term) => (place * terms.length + term) * slots + slotOf(state.view);
  return {
    name,
    noun,
    sources: [...known.keys()],
    eachPart: (row, visit) => which[row].forEach(visit),
    adds: (place, row) => sum(terms.map((term) => rows[row].evidence[at(place, term)])),
  };
}

export const textColumns = inputs
  .filter((one) => one.rows.some((own) => own?.words))
  .map(vocabularyOf);

const patchesOf = ({ photo, patches }, marks) => markedPhoto(photo, marks, patches, [0, 1, 0, 1]);

function bandsOf({ bands, windows }, marks, sizes, write) {
  const lines = bands.map(({ name, times, values }, band) => {
    const own = range(windows).map((i) => band * windows + i);
    const [low, high] = [-largest(Array.from(values, (one) => -one)), largest(Array.from(values))];
    const points = Array.from(times, (time, i) => [
      (300 * time) / windows,
      high > low ? 25 - (22 * (values[i] - low)) / (high - low) : 14,
    ]);
    const picture = svg(
      "svg",
      { viewBox: "0 0 300 28", role: "img", "aria-label": `${name} over time` },
      own.map((place, i) => {
        const box = { x: (300 * i) / windows, width: 300 / windows, height: 28 };
        const style = marks[place].style.replace("background", "fill");
        return svg("rect", { ...box, style }, svg("title", {}, marks[place].title));
      }),
      svg("polyline", { points: points.join(" "), fill: "none", stroke: "var(--ink)" }),
      points.map(([cx, cy]) => svg("circle", { cx, cy, r: 1.2, fill: "var(--ink)" })),
    );
    const span = points.length > 0 && faint([...new Set([low, high].map(shown))].join(" to "));
    return html(
      "tr",
      {},
      html("th", {}, name, span),
      html("td", { class: "bar" }, picture),
      html("td", { class: "number" }, write(sum(own.map((place) => sizes[place])))),
    );
  });
  return html("table", { class: "bands" }, lines);
}

// The own part, and each change of a weight, all on one scale of colour.
function panelsOf({ changed, scale }, own, view) {
  const terms = changed.length + 1;
  const each = range(terms).map((term) =>
    range(own.evidence.length / terms / slots).map(
      (place) => own.evidence[(place * terms + term) * slots + slotOf(view)],
    ),
  );
  const size = largest([scale, ...each.flat().map(Math.abs)]);
  const write = signed(size);
  const draw = own.words ? markedText : own.photo ? patchesOf : bandsOf;
  return each.map((sizes, term) => {
    const marks = marksOf(sizes, size);
    const what = term ? `What it changes in the line of ${changed[term - 1]}` : "What it adds";
    return [faint(`${what}: ${write(sum(sizes))}`), draw(own, marks, sizes, write)];
  });
}

export const inputCards = (row, view) =>
  inputs.map((input) =>
    card(
      `${input.name}, in row ${data.labels[row]}`,
      html(
        "div",
        { class: "input" },
        input.rows[row] ? panelsOf(input, input.rows[row], view) : faint("Missing."),
      ),
    ),
  );
