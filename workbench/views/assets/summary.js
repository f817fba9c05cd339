// A run's figures, as made by `results.overview`.
import { h } from "./dom.js";
import { interval, notice, table } from "./parts.js";

export function summary({ agents, summary: lines, notes }) {
  const first = agents.length > 1 ? 0 : 1;
  const heads = ["Agent", "Evaluator", "Result [95% interval]", "Passed", ""];
  const rows = lines.map((line) => [
    line.agent,
    h("b", line.evaluator),
    h(".wb-figure", line.interval && interval(...line.interval), h("span.wb-number", line.figure)),
    h("span.wb-number", line.tally),
    h("span.wb-muted.wb-small", line.aside),
  ].slice(first));
  return h(".wb-stack.wb-summary",
    rows.length > 0 && table(heads.slice(first), rows),
    notes.map((note) => notice(note)));
}
