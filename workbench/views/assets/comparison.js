// The results panel for a comparison: its verdicts, and the cases that changed, side by side.
import { fill, h } from "./dom.js";
import { explorer } from "./explorer.js";
import { table } from "./parts.js";
import { overview } from "./summary.js";

const CHANGES = [[null, "All changed", ""], ["worse", "Worse", "wb-fail"], ["better", "Better", "wb-pass"]];
const TONES = { better: "wb-pass", worse: "wb-fail", "may be worse": "wb-fail", unclear: "" };

export function mount(root, data, call) {
  const rows = data.summary.map(([evaluator, verdict, ...figures]) => [
    h("b", evaluator),
    h("span.wb-badge", { class: TONES[verdict] }, verdict),
    ...figures.map((figure) => h("span.wb-number", figure)),
  ]);
  fill(root,
    overview(data, table(data.heads, rows)),
    explorer(root, { ...data, chips: CHANGES, empty: "No case changed." }, call));
}
