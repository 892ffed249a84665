// Whether to believe the explanations, and how well the model predicts.

import { data } from "./data.js";
import { card, cards, faint, headings, html, line, number, scrolling, shown } from "./dom.js";

function scoreTable(id, { headers, names, lines, notes }, write = shown) {
  const cells = (values) => values.map((one) => number(one === null ? "" : write(one)));
  const body = names.map((name, i) => line(name, cells(lines[i])));
  return [
    names.length > 0 &&
      scrolling(html("table", { id, class: "scores" }, headings(["", ...headers]), body)),
    notes.length > 0 && faint(notes.join(" ")),
  ];
}

function finding({ question, status, answer, advice }) {
  const next = advice.split("`").map((one, i) => (i % 2 ? html("code", {}, one) : one));
  return html(
    "div",
    { class: "finding", "data-status": status },
    html("p", {}, html("b", {}, question), ` [${status}]`),
    html("p", {}, answer),
    faint("Next: ", next),
  );
}

export function verdictTab() {
  const { text, findings, scores, plots, figures } = data.verdict;
  const fixed = (one) =>
    Number.isInteger(one) || Math.abs(one) >= 100 ? shown(one) : one.toFixed(3);
  const rows = shown(data.overall ? data.total : data.held);
  return [
    cards(
      card(
        text,
        faint(`This view is of all ${rows} rows, whatever the filters.`),
        findings.map(finding),
      ),
    ),
    cards(
      card(
        "How well the model predicts",
        scoreTable("scores", scores, fixed),
        plots.map((one) => html("img", { ...one, class: "plot" })),
      ),
    ),
    data.removal &&
      cards(
        card(
          "Are the explanations true?",
          faint(
            'A true explanation predicts what happens when a part of the input is taken away and the whole model runs again. The correlation is 1 if it does so perfectly. "cen" is this model\'s own explanation.',
          ),
          scoreTable("removal", data.removal),
        ),
      ),
    figures &&
      html(
        "details",
        {},
        html("summary", {}, "The figures behind the verdict"),
        figures.names.some((one) => / 7\.\d/.test(one)) &&
          faint(
            "Equation numbers refer to Al-Shedivat, Principles of Learning in Multitask Settings (2021), chapter 7.",
          ),
        scoreTable("checks", figures),
      ),
  ];
}
