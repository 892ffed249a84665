// Other methods' explanations of a few rows, beside the test by removal.

import { data, largest, outcome, range } from "./data.js";
import { card, cards, faint, html, linked, openRow, shown, signed, tint } from "./dom.js";

const METHODS = {
  cen: "This model's own",
  lime: "LIME",
  shap: "SHAP",
  gradient: "Integrated gradients",
  random: "Random",
};

function comparison({ row, toward, parts, lost, methods }) {
  const lists = [lost, ...methods.map((one) => one.values)];
  const sizes = lists.map((values) => largest(values.map(Math.abs)));
  const writers = sizes.map(signed);
  const order = range(parts.length).sort((a, b) => Math.abs(lost[b]) - Math.abs(lost[a]));
  const number = (text, style) => html("td", { class: "number", style }, text);
  const line = (i) =>
    html(
      "tr",
      {},
      html("th", {}, parts[i]),
      lists.map((own, k) =>
        number(writers[k](own[i]), `background:${tint(own[i] / sizes[k], 45)}`),
      ),
    );
  const closing = (name, write) =>
    html(
      "tr",
      { class: "total" },
      html("th", {}, name),
      html("td"),
      methods.map((one) => number(write(one))),
    );
  const headers = ["", "Lost without it", ...methods.map((one) => METHODS[one.name])];
  return card(
    [linked(`Row ${data.labels[row]}`, () => openRow(row, "tab-row")), toward && `, for ${toward}`],
    html(
      "div",
      { class: "scroll" },
      html(
        "table",
        { class: "list" },
        html(
          "thead",
          {},
          html(
            "tr",
            {},
            headers.map((text) => html("th", { style: "text-align:right" }, text)),
          ),
        ),
        order.slice(0, 10).map(line),
        closing("Agreement with removal", ({ r }) => r?.toFixed(2) ?? "undefined"),
        closing("Time", ({ seconds }) => `${shown(Math.round(1e4 * seconds) / 10)} ms`),
      ),
    ),
  );
}

export function peersTab() {
  const { rows, notes, noun, samples } = data.peers;
  return [
    faint(
      `Each ${noun} was taken out in turn, and the whole model was run again. A true explanation follows what was lost: agreement is their correlation over all ${noun}s, and 1 is perfect. `,
      `A method that samples runs the model at least ${shown(samples)} times, or on every subset.`,
      !outcome.hasClasses && " Signs are toward the side of the average on which the row lies.",
    ),
    notes.map((note) => faint(note)),
    !rows.length && faint(`No row has two ${noun}s, so there is nothing to compare.`),
    rows.map((one) => cards(comparison(one))),
  ];
}
