// The results panel for a comparison: its verdicts, and the cases that changed, side by side.
import { fill, h } from "./dom.js";
import { explorer } from "./explorer.js";
import { table } from "./parts.js";
import { overview } from "./summary.js";
import { diff } from "./word_diff.js";

const CHANGES = [[null, "All changed", ""], ["worse", "Worse", "wb-fail"], ["better", "Better", "wb-pass"], ["moved", "A number moved", ""]];
const TONES = { better: "wb-pass", worse: "wb-fail", "may be worse": "wb-fail", unclear: "" };

const agentDiff = ({ changes, notes }) => h(".wb-stack.wb-tight",
  changes.map(([part, words]) => [h("h3", `Changed in the agent: ${part}`), diff(words)]),
  notes.map((note) => h(".wb-small.wb-muted", note)));

export const verdicts = ({ heads, summary, sentences, agent_diff: changed }) => [
  table(heads, summary.map(([evaluator, verdict, ...figures]) => [
    h("b", evaluator),
    h("span.wb-badge", { class: TONES[verdict] }, verdict),
    ...figures.map((figure) => h("span.wb-number", figure)),
  ])),
  h(".wb-sentences.wb-small.wb-muted", sentences.map((each) => h(".wb-text", each))),
  changed && agentDiff(changed),
];

export const changedCases = (root, data, call) => explorer(root, { chips: CHANGES, ...data, empty: "No case changed." }, call);

export function mount(root, data, call) {
  fill(root, overview(data, verdicts(data)), changedCases(root, data, call));
}
