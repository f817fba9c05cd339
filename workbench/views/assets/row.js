// One row of results, as made by `results.row_views`: its line in the list, and the whole of it.
import { fill, h, text } from "./dom.js";
import { badge, notice, sign } from "./parts.js";
import { conversation, expected, inside, output, wholeConversation } from "./transcript.js";

const number = (value) => String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
const evaluatorNames = (evaluators) => (evaluators.length > 2 ? `${evaluators.length} evaluators` : evaluators.join(", "));
const CHANGES = { worse: ["▼ Worse", "wb-fail"], better: ["▲ Better", "wb-pass"], moved: ["Moved", ""] };

function name(row, named) {
  const agent = named && row.sides.length === 1 && row.sides[0].agent;
  return [row.case_id, agent, row.repeat != null && `repeat ${row.repeat}`].filter(Boolean).join(" · ");
}

/** With an `evaluator`, the line shows its verdict alone. `named` adds the agent's name. */
export function line(row, evaluator, named) {
  evaluator ??= row.chosen_for;
  const outcomes = row.sides.map((side) =>
    evaluator ? side.scores.find((score) => score.evaluator === evaluator) ?? { outcome: "pending" } : side);
  const about = [name(row, named), ...(row.changes ?? []).map(([change, words]) => `${change}: ${evaluatorNames(words)}`)].join(" · ");
  return [
    outcomes.map((each) => sign(each.outcome)),
    h(".wb-grow",
      h(".wb-clip", { dir: "auto" }, row.preview || row.case_id),
      h(".wb-clip.wb-small.wb-muted", { title: about }, about)),
    outcomes.map((each) => each.value != null && h("span.wb-number.wb-muted", number(each.value))),
  ];
}

/** Words marked as `[-missed-]` and `{+added+}`. */
function wordDiff(words) {
  return h(".wb-text.wb-diff", { dir: "auto" }, words.split(/(\[-.*?-\]|\{\+.*?\+\})/).map((piece, index) =>
    index % 2 === 0 ? piece
      : piece[0] === "[" ? h("del", { title: "Said, and not heard" }, piece.slice(2, -2))
      : h("ins", { title: "Heard, and not said" }, piece.slice(2, -2))));
}

function verdict({ evaluator, outcome, value, meaning, reason, diff }) {
  const rating = [value != null && number(value), meaning].filter(Boolean).join(": ");
  return h("li.wb-verdict",
    h(".wb-row", h("b", evaluator), outcome !== "scored" && badge(outcome), rating),
    reason && (diff ? wordDiff : text)(reason));
}

function verdicts({ scores, error }) {
  const given = scores.filter((score) => score.outcome !== "n/a");
  const skipped = scores.filter((score) => score.outcome === "n/a");
  const isRepeated = (score) => score.diff && given.find((first) => first.reason === score.reason) !== score;
  return h("ul.wb-verdicts",
    given.map((score) => verdict(error || isRepeated(score) ? { ...score, reason: "" } : score)),
    skipped.map(({ evaluator, reason }) => h("li.wb-verdict.wb-small.wb-muted",
      reason === "for people to label" ? `${evaluator} is ${reason}` : [`${evaluator} does not apply`, reason && `: ${reason}`])));
}

/** A failure names its evaluators here, since their verdicts may be out of sight. */
function headline({ outcome, scores }) {
  const failed = scores.filter((score) => score.outcome === "failed").map((score) => score.evaluator);
  return badge(outcome, failed.length ? `Failed ${evaluatorNames(failed)}` : null);
}

function changed([change, evaluators]) {
  const [words, tone] = CHANGES[change];
  return h("span.wb-badge", { class: tone }, `${words}: ${evaluators.join(", ")}`);
}

/** Beside a turn's number: the evaluators that failed it, and the button that saves it as a case. */
function turnControls(side, turn, keep) {
  const said = h("span.wb-small.wb-muted", { role: "status" });
  const onclick = () => keep({ row: side.row, turn }).then(
    (words) => fill(said, words), (error) => fill(said, notice(error.message, "fail")));
  return [
    side.scores.filter((score) => score.turn === turn).map((score) => badge("failed", score.evaluator)),
    h(".wb-grow"), said,
    keep && h("button.wb-quiet", { onclick, title: "Save a case that asks an agent for this turn's reply" }, "Make a case"),
  ];
}

function outputView(side, title, keep) {
  if (side.error) return notice(title ? `${title}\n${side.error}` : side.error, side.outcome === "error" ? "warn" : "fail");
  if (!side.ended) return output(side.item, title);
  return wholeConversation(side.item, title ?? "Conversation", (turn) => turnControls(side, turn, keep));
}

/** A conversation is long, so its ending and its verdicts come before it. */
function singleOutput(side, keep) {
  if (!side.ended) return [h(".wb-columns", outputView(side), expected(side.item)), verdicts(side), inside(side)];
  return [h("", h("span.wb-muted", "How it ended: "), side.ended), verdicts(side), outputView(side, null, keep), expected(side.item), inside(side)];
}

/** `keep({ row, turn })`, where there is a kernel, saves a turn as a case. */
export function detail(row, named, keep) {
  const [first] = row.sides;
  const fields = row.fields.filter(([, value]) => value);
  const body = row.sides.length === 1
    ? singleOutput(first, keep)
    : [h(".wb-columns", row.sides.map((side) => h(".wb-stack", outputView(side, side.agent), verdicts(side), inside(side)))), expected(first.item)];
  return h("article.wb-stack.wb-pad",
    h(".wb-row",
      h("h2", name(row, named)),
      row.changes ? row.changes.map(changed) : headline(first),
      h(".wb-grow"),
      row.sides.length === 1 && h("span.wb-small.wb-muted", first.usage)),
    row.other_changes?.map(([change, words]) => h(".wb-small.wb-muted", `In other repeats, ${change}: ${words.join(", ")}`)),
    conversation(first.item, row.changes ? 1 : 3),
    body,
    fields.length > 0 && h(".wb-row.wb-fields.wb-small", fields.map(([field, value]) =>
      h("span.wb-field.wb-text", h("span.wb-muted", field), " ", value))));
}
