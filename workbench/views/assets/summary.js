// The summary above the rows, as made by `results.overview` or `comparison.overview`.
import { h } from "./dom.js";
import { interval, notice, table } from "./parts.js";

export function summary({ agents, summary: lines }) {
  const first = agents.length > 1 ? 0 : 1;
  const onlyNumbers = lines.every((line) => line.tally.endsWith("scored)"));
  const heads = ["Agent", "Evaluator", "Result [95% interval]", onlyNumbers ? "" : "Passed", ""];
  const rows = lines.map((line, place) => [
    line.agent !== lines[place - 1]?.agent && line.agent,
    h("b", line.evaluator),
    h(".wb-figure", line.interval && interval(...line.interval), h("span.wb-number", line.figure),
      line.is_cost && h("span.wb-muted.wb-small", "lower is better")),
    h("span.wb-number", line.tally),
    h("span.wb-muted.wb-small", line.aside),
  ].slice(first));
  return rows.length > 0 && h(".wb-figures", table(heads.slice(first), rows));
}

export const withNotes = ({ notes }, figures) => h(".wb-stack.wb-summary", figures, notes.map((note) => notice(note)));

/** A panel's head. A long one starts folded, unless it has something to warn of. */
export const overview = (data, figures) =>
  h("details.wb-overview", { open: data.summary.length <= 12 || data.notes.length > 0 },
    h("summary", h("h2", data.title), " ", h("span.wb-muted", data.headline)),
    withNotes(data, figures));
