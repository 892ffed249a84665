// A row's texts, photos and series, with the evidence of their parts.

import { data, largest, range, state, sum, views } from "./data.js";
import { card, faint, html, shown, signed, svg, tint } from "./dom.js";

export const inputs = data.inputs ?? [];

export function wording(input, row) {
  const own = input.rows[row];
  return own?.words ? own.gaps.map((gap, i) => gap + (own.words[i] ?? "")).join("") : "";
}

function wordsOf({ words, gaps }, marks) {
  const pieces = words.map((word, i) => [gaps[i], html("span", marks[i], word)]);
  return html("p", { class: "text", dir: "auto" }, pieces, gaps.at(-1));
}

function patchesOf({ photo, patches: [down, across] }, marks) {
  const cells = marks.map(({ title, style }, place) => {
    const [top, left] = [Math.floor(place / across) / down, (place % across) / across];
    const box = `top:${100 * top}%;left:${100 * left}%;height:${100 / down}%;width:${100 / across}%`;
    return html("div", { title, style: `${style};${box}` });
  });
  return html("div", { class: "photo marked" }, html("img", { src: photo, alt: "" }), cells);
}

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
function panelsOf({ changed, scale }, own) {
  const terms = changed.length + 1;
  const each = range(terms).map((term) =>
    range(own.evidence.length / terms / views).map(
      (place) => own.evidence[(place * terms + term) * views + state.view],
    ),
  );
  const size = largest([scale, ...each.flat().map(Math.abs)]);
  const write = signed(size);
  const draw = own.words ? wordsOf : own.photo ? patchesOf : bandsOf;
  return each.map((sizes, term) => {
    const marks = sizes.map((one) => ({
      title: shown(one),
      style: `background:${tint(one / size)}`,
    }));
    const what = term ? `What it changes in the line of ${changed[term - 1]}` : "What it adds";
    return [faint(`${what}: ${write(sum(sizes))}`), draw(own, marks, sizes, write)];
  });
}

export const inputCards = (row) =>
  inputs.map((input) =>
    card(
      `${input.name}, in row ${data.labels[row]}`,
      html(
        "div",
        { class: "input" },
        input.rows[row] ? panelsOf(input, input.rows[row]) : faint("Missing."),
      ),
    ),
  );
