// From scores to predictions, and for a glass box from values to scores.

import { data, everyone, largest, outcome, range, scoresOf, sources, sum } from "./data.js";

export const inView = (scores, view) => sum(scores.map((one, i) => one * outcome.matrix[i][view]));

function softmax(scores) {
  const top = largest(scores);
  const powers = scores.map((one) => Math.exp(one - top));
  const total = sum(powers);
  return powers.map((one) => one / total);
}

const edge = (interval) => (interval ? outcome.grid[interval - 1] : 0);
const spent = (interval, time) => Math.max(0, Math.min(time, edge(interval + 1)) - edge(interval));

// Each cause's risk by a time.
function hazardRisks(scores, time) {
  const { baseline, grid } = outcome;
  const risks = baseline.map(() => 0);
  let alive = 1;
  for (const interval of range(grid.length)) {
    const hazards = baseline.map((own, cause) => {
      const at = scores.length === baseline.length ? cause : cause * grid.length + interval;
      return Math.exp(Math.max(-300, Math.min(300, own[interval] + scores[at])));
    });
    const total = sum(hazards);
    const lost = -alive * Math.expm1(-total * spent(interval, time));
    for (const cause of hazards.keys()) risks[cause] += (lost * hazards[cause]) / total;
    alive -= lost;
  }
  return risks;
}

function intervalRisks(scores, time) {
  const chances = softmax(range(scores.length + 1).map((i) => sum(scores.slice(i))));
  return [sum(scores.map((_, i) => (chances[i] * spent(i, time)) / (edge(i + 1) - edge(i))))];
}

const sigmoids = (scores) => outcome.views.map((_, v) => 1 / (1 + Math.exp(-inView(scores, v))));
const means = (scores) => scores.map(Math.exp);
const LINKS = {
  sigmoid: sigmoids,
  softmax,
  poisson: means,
  gamma: means,
  tweedie: means,
  hazard: hazardRisks,
  survival: intervalRisks,
};
const link = LINKS[outcome.family] ?? ((scores) => scores);
export const isChance = outcome.family in LINKS && link !== means;
export const isScore = !(outcome.family in LINKS);

// A probability, a risk or a mean for each view.
export const predict = link;

const predictions = new Map();
export function predictedAt(row, time) {
  if (!predictions.has(time)) {
    predictions.set(
      time,
      everyone.map((one) => predict(scoresOf(one), time)),
    );
  }
  return predictions.get(time)[row];
}

export const confidence = (row) => largest(predictedAt(row));
export const classOf = (row) => predictedAt(row).indexOf(confidence(row));

// The nodes of an axis that count for a value, as [node, share].
function shares({ numbers, levels, codes }, value) {
  const last = numbers.length + levels.length - 1;
  if (!numbers.length) return [[levels.includes(value) ? levels.indexOf(value) : last, 1]];
  if (value === null) return [[last, 1]];
  if (codes.includes(value)) return [[last - codes.length + codes.indexOf(value), 1]];
  const isStraight = levels.length === 1 + codes.length;
  const inside = isStraight ? value : Math.max(numbers[0], Math.min(numbers.at(-1), value));
  let low = 0;
  while (low < numbers.length - 2 && numbers[low + 1] < inside) low++;
  const step = (inside - numbers[low]) / (numbers[low + 1] - numbers[low]);
  const between = [
    [low, 1 - step],
    [low + 1, step],
  ];
  return isStraight ? between : [...between, [numbers.length, value - inside]];
}

// Runs the glass box on a Map from columns to values. `moves` has each source's part of the scores.
export function run(values) {
  const { components, exposure } = data.model;
  const offset = exposure === null ? 0 : Math.log(values.get(exposure));
  const scores = outcome.matrix.map(() => offset);
  const moves = sources.map(() => scores.map(() => 0));
  for (const { axes, owners, values: grid } of components) {
    let points = [[0, 1]];
    for (const axis of axes) {
      const size = axis.numbers.length + axis.levels.length;
      const own = shares(axis, values.get(axis.column));
      points = points.flatMap(([at, a]) => own.map(([node, b]) => [at * size + node, a * b]));
    }
    const stride = grid.length / scores.length;
    const adds = scores.map((_, i) =>
      sum(points.map(([at, share]) => share * grid[i * stride + at])),
    );
    const owning = owners.map((name) => moves[sources.indexOf(name)]).filter(Boolean);
    for (const i of adds.keys()) {
      scores[i] += adds[i];
      for (const own of owning) own[i] += adds[i] / owners.length;
    }
  }
  const start = scores.map((one, i) => one - sum(moves.map((own) => own[i])));
  return { scores, start, moves, offset: exposure === null ? undefined : offset };
}

// Each move times the mean slope of `figure` on the way from `start`, as in `Explanation.risk`.
export function shareOut(figure, start, moves) {
  const [nodes, step] = [64, 1e-5];
  const way = start.map((_, i) => sum(moves.map((own) => own[i])));
  const along = (share, move, size) =>
    figure(start.map((one, i) => one + share * way[i] + size * move[i]));
  const found = moves.map((move) => {
    const slopes = range(nodes).map((i) => {
      const share = (i + 0.5) / nodes;
      return (along(share, move, step) - along(share, move, -step)) / (2 * step);
    });
    return sum(slopes) / nodes;
  });
  const missing = along(1, way, 0) - figure(start) - sum(found);
  const onWay = (move) => sum(move.map((one, i) => one * way[i]));
  return found.map((one, i) => one + (missing * onWay(moves[i])) / (onWay(way) + 1e-12));
}
