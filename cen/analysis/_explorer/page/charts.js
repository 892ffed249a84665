// Curves and maps.

import { largest, range } from "./data.js";
import { dayOf } from "./dates.js";
import { html, shown, svg, tint } from "./dom.js";

const COLOURS = ["var(--down)", "var(--up)", "#009e73", "#cc79a7", "#8a7b00", "var(--faint)"];
const [LEFT, RIGHT, TOP, BOTTOM] = [52, 310, 8, 140];
const short = (text) => (text.length > 15 ? `${text.slice(0, 14)}…` : text);

function span(values) {
  const finite = Array.from(values).filter(Number.isFinite);
  const [low, high] = finite.length
    ? [-largest(finite.map((one) => -one)), largest(finite)]
    : [0, 0];
  return low < high ? [low, high] : [low - 1, high + 1];
}

function roundTicks([low, high], label = shown) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = unit * [1, 2, 5, 10].find((one) => (high - low) / (one * unit) <= 5);
  const all = range(7).map((i) => (Math.ceil(low / step) + i) * step);
  return all.filter((one) => one <= high + 1e-9 * step).map((one) => [one, label(one)]);
}

const ticksOf = ({ isDate }, ends) => roundTicks(ends, isDate ? dayOf : shown);

// `marks` gets the two scales. Ticks are [position, label].
function chart({ xs, ys, xTicks, yTicks, xName, yName, left = LEFT, hasRules = true }, marks) {
  const x = (v) => left + 8 + ((v - xs[0]) / (xs[1] - xs[0])) * (RIGHT - left - 16);
  const y = (v) =>
    BOTTOM - ((Math.max(ys[0], Math.min(ys[1], v)) - ys[0]) / (ys[1] - ys[0])) * (BOTTOM - TOP);
  const isTight =
    largest(xTicks.map(([, text]) => short(text).length)) * xTicks.length > (RIGHT - left) / 6.5;
  const height = BOTTOM + (isTight ? 82 : 32);
  const across = xTicks.map(([at, text]) => {
    const transform = `translate(${x(at)},${BOTTOM + 12})${isTight ? " rotate(-45)" : ""}`;
    return svg("text", { transform, "text-anchor": isTight ? "end" : "middle" }, short(text));
  });
  const down = yTicks.map(([at, text]) => [
    svg("text", { x: left - 3, y: y(at) + 3, "text-anchor": "end" }, short(text)),
    hasRules &&
      svg("path", {
        d: `M${left} ${y(at)}H${RIGHT}`,
        stroke: "var(--rule)",
        "stroke-width": at ? 0.5 : 1.5,
      }),
  ]);
  return svg(
    "svg",
    { viewBox: `0 0 320 ${height}`, role: "img", "aria-label": `${yName} against ${xName}` },
    across,
    down,
    svg("text", { x: (left + RIGHT) / 2, y: height - 4, "text-anchor": "middle" }, xName),
    svg(
      "text",
      { transform: `translate(9,${BOTTOM / 2}) rotate(-90)`, "text-anchor": "middle" },
      yName,
    ),
    marks(x, y),
  );
}

const path = (points) => (points.length ? `M${points.join("L")}` : "");
const key = (names) =>
  html(
    "div",
    {},
    names.map((name, i) => [
      html("span", { style: `color:${COLOURS[i % COLOURS.length]}` }, " ● "),
      name,
    ]),
  );

export function termChart(panel, sign) {
  const side = panel.sides.at(-1);
  const { positions, joined, labels } = side;
  const count = labels.length;
  const [weight, lower, upper] = [panel.weight, panel.lower, panel.upper].map((own) =>
    own.map((v) => v * sign),
  );
  if (panel.isMap) return termMap(panel, weight);
  const named = labels.map((text, i) => [positions[i], text]).slice(joined);
  const xTicks = [...(joined ? ticksOf(side, span(positions.slice(0, joined))) : []), ...named];
  const [low, high] = span([...weight, ...lower, ...upper]);
  const ys = [low - 0.2 * (high - low), high];
  const curves = range(weight.length / count);
  const rows = range(count).map((i) =>
    curves.reduce((total, c) => total + panel.rows[c * count + i], 0),
  );
  const frame = {
    xs: span(positions),
    ys,
    xTicks,
    yTicks: roundTicks([low, high]),
    xName: side.name,
    yName: "adds",
  };
  const drawn = chart(frame, (x, y) => [
    rows.map((n, i) =>
      svg("path", {
        d: `M${x(positions[i])} ${BOTTOM}v${(-18 * n) / (largest(rows) || 1)}`,
        stroke: "var(--faint)",
        "stroke-width": 4,
        opacity: 0.4,
      }),
    ),
    curves.map((c) => {
      const at = (values, i) => [
        x(positions[i]) + (i < joined ? 0 : 4 * c),
        y(values[c * count + i]),
      ];
      const line = (values) => range(joined).map((i) => at(values, i));
      const paint = { stroke: COLOURS[c], fill: "none" };
      const hasBand = !Number.isNaN(lower[0]);
      return [
        hasBand &&
          svg("path", {
            d: path([...line(lower), ...line(upper).reverse()]),
            fill: COLOURS[c],
            opacity: 0.2,
          }),
        svg("path", { d: path(line(weight)), "stroke-width": 1.8, ...paint }),
        ...range(count)
          .slice(joined)
          .flatMap((i) => [
            hasBand && svg("path", { d: path([at(lower, i), at(upper, i)]), ...paint }),
            svg("circle", { cx: at(weight, i)[0], cy: at(weight, i)[1], r: 2.5, fill: COLOURS[c] }),
          ]),
      ];
    }),
  ]);
  const first = panel.sides[0];
  return [drawn, curves.length > 1 && key(first.labels.map((one) => `${first.name} = ${one}`))];
}

function termMap({ sides, rows }, weight) {
  const [yTicks, xTicks] = sides.map(({ labels, joined }) =>
    labels
      .map((text, i) => [i, text])
      .filter(([i]) => i >= joined + 1 || i % Math.ceil(joined / 5 || 1) === 0),
  );
  const [down, across] = sides.map((side) => side.labels.length);
  const isKnown = rows.some((one) => one > 0);
  const size = largest(weight.map((one, i) => (rows[i] || !isKnown ? Math.abs(one) : 0)));
  const frame = {
    xs: [0, across],
    ys: [0, down],
    xName: sides[1].name,
    yName: sides[0].name,
    left: 96,
    hasRules: false,
  };
  const middle = (ticks) => ticks.map(([i, text]) => [i + 0.5, text]);
  const drawn = chart({ ...frame, xTicks: middle(xTicks), yTicks: middle(yTicks) }, (x, y) =>
    Array.from(weight, (one, i) => {
      const [left, top] = [i % across, Math.floor(i / across) + 1];
      return svg("rect", {
        x: x(left),
        y: y(top),
        width: x(1) - x(0),
        height: y(0) - y(1),
        fill: isKnown && !rows[i] ? "none" : tint(one / size, 100),
        stroke: isKnown && rows[i] > 0 && "var(--rule)",
        "stroke-width": 0.4,
        "shape-rendering": "crispEdges",
      });
    }),
  );
  return [
    drawn,
    html(
      "div",
      { class: "faint" },
      `Orange adds and blue takes away, up to ${shown(size)}.`,
      isKnown && " A gap has next to no rows.",
    ),
  ];
}

// The points without far ends that would squeeze all others into a corner.
function bulkOf(points) {
  const sorted = points.map(([value]) => value).sort((a, b) => a - b);
  const [low, high] = [0.02, 0.98].map((share) => sorted[Math.floor(share * sorted.length)]);
  if (!(low < high && 2 * (high - low) < sorted.at(-1) - sorted[0])) return points;
  return points.filter(([value]) => Math.abs(value - (low + high) / 2) <= 0.7 * (high - low));
}

// `all` are [value, contribution] points. A level's value is its position.
export function scatter(column, all) {
  const { levels } = column;
  const points = levels ? all : bulkOf(all);
  const far = all.length - points.length;
  const name = far ? `${column.name} (without the farthest ${far})` : column.name;
  const xs = levels ? [-0.5, levels.length - 0.5] : span(points.map(([value]) => value));
  const ys = span(points.map(([, size]) => size));
  const xTicks = levels
    ? levels.map((text, i) => [i, text]).filter(([i]) => i % Math.ceil(levels.length / 16) === 0)
    : ticksOf(column, xs);
  return chart({ xs, ys, xTicks, yTicks: roundTicks(ys), xName: name, yName: "adds" }, (x, y) => {
    const d = points.map(([value, size]) => `M${x(value)} ${y(size)}h0`).join("");
    return svg("path", {
      d,
      stroke: COLOURS[0],
      "stroke-width": 3.5,
      "stroke-linecap": "round",
      opacity: 0.6,
    });
  });
}

// `curves` are [name, [time, chance] points]. A rule marks the time `at`.
export function survivalChart(curves, xName, at) {
  const xs = [0, curves[0][1].at(-1)[0]];
  const yTicks = roundTicks([0, 1], (one) => `${Math.round(100 * one)}%`);
  const frame = { xs, ys: [0, 1], xTicks: roundTicks(xs), yTicks, xName, yName: "chance" };
  const drawn = chart(frame, (x, y) => [
    svg("path", { class: "horizon", d: `M${x(at)} ${TOP}V${BOTTOM}` }),
    curves.map(([, points], i) =>
      svg("path", {
        class: "curve",
        d: path(points.map(([t, p]) => [x(t), y(p)])),
        stroke: COLOURS[i % COLOURS.length],
      }),
    ),
  ]);
  return [drawn, key(curves.map(([name]) => name))];
}
