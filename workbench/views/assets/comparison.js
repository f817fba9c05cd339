// The results panel for a comparison: its verdicts, and the cases that changed, side by side.
import { fill, h } from "./dom.js";
import { explorer } from "./explorer.js";
import { table } from "./parts.js";
import { overview } from "./summary.js";
import { diff } from "./word_diff.js";

const CHANGES = [[null, "All changed", ""], ["worse", "Worse", "wb-fail"], ["better", "Better", "wb-pass"]];
const TONES = { better: "wb-pass", worse: "wb-fail", "may be worse": "wb-fail", unclear: "" };

const agentDiff = ({ changes, notes }) => h(".wb-stack.wb-tight",
  changes.map(([part, words]) => [h("h3", `Changed in the agent: ${part}`), diff(words)]),
  notes.map((note) => h(".wb-small.wb-muted", note)));

export function mount(root, data, call) {
  const rows = data.summary.map(([evaluator, verdict, ...figures]) => [
    h("b", evaluator),
    h("span.wb-badge", { class: TONES[verdict] }, verdict),
    ...figures.map((figure) => h("span.wb-number", figure)),
  ]);
  fill(root,
    overview(data, [table(data.heads, rows), data.agent_diff && agentDiff(data.agent_diff)]),
    explorer(root, { chips: CHANGES, ...data, empty: "No case changed." }, call));
}
