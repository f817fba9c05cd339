// The agent lab. The kernel holds the state; this asks for it, and polls while a trial runs.
import { fill, h, keys } from "./dom.js";
import { explorer } from "./explorer.js";
import { labParts } from "./lab_parts.js";
import { count, interval, notice } from "./parts.js";
import { percent } from "./verdict.js";
import { diff } from "./word_diff.js";

const HALVES = {
  tune: ["Tuning half", "The rows below, which edits are fitted to."],
  sealed: ["Sealed half", "Never shown, so trust these figures."],
};
const TONES = { better: "wb-pass", worse: "wb-fail", "may be worse": "wb-fail" };
const FAULTS = [["agent_error", "Agent errors", "wb-fail"], ["error", "Errors", "wb-warn"]];
const ALL = [null, "All", ""];
const FAILED = ["failed", "Failed", "wb-fail"];
const ALONE = [ALL, FAILED, ["passed", "Passed", "wb-pass"], ...FAULTS];
const COMPARED = [ALL, ["worse", "Broke", "wb-fail"], ["better", "Mended", "wb-pass"], ["moved", "Moved", ""], FAILED, ...FAULTS];

const figure = (row) => row.is_rate ? percent(row.figure) : row.figure == null ? "–" : String(Number(row.figure.toPrecision(3)));

function evaluator(row, against) {
  return h(".wb-stack.wb-tight.wb-lab-figure",
    h(".wb-row", h("b.wb-grow.wb-clip", { title: row.evaluator }, row.evaluator),
      row.verdict && h("span.wb-badge", { class: TONES[row.verdict] }, row.verdict)),
    h(".wb-row", row.is_rate && interval(row.figure, row.low, row.high), h("span", row.result)),
    row.verdict && h(".wb-small.wb-muted", { title: row.change }, `Since v${against}: `, row.mended == null ? row.change : row.mended + row.broke === 0 ? "no change"
      : [h("b.wb-pass", `${count(row.mended)} mended`), ", ", h("b.wb-fail", `${count(row.broke)} broke`), h("", row.change)]),
    row.note && h(".wb-small.wb-left-out", row.note));
}

function half({ figures, sizes, against, reached, number }, which) {
  const [title, meaning] = HALVES[which];
  const rows = figures?.[which] ?? [];
  const size = which === "tune" && reached ? `a random ${count(reached)} of ${count(sizes.tune)}` : count(sizes[which]);
  return h("section.wb-card.wb-half", { "data-half": which, "aria-label": title },
    h("", h("h3", `${title} · ${size} cases`), h(".wb-small.wb-muted", meaning)),
    rows.length ? rows.map((row) => evaluator(row, against))
      : h(".wb-half-note.wb-muted", number ? `v${number} has not been tested on these.` : "Press Run to score the prompt."));
}

export async function mount(root, _data, call, listen) {
  let state;

  const [title, problem, changes, halves, versions, rows] = [
    ".wb-bar", ".wb-stack.wb-problem", ".wb-stack.wb-tight.wb-changes", ".wb-halves", ".wb-bar.wb-versions", "",
  ].map((selector) => h(selector));
  // A textarea turns other line endings into its own, which is no edit.
  const isEdited = () => editor.value !== state.prompt.replace(/\r\n?/g, "\n");
  const { guarded, redraw, promptEditor } = labParts(root, problem, call);
  const { editor, controls, drawControls, watch, use, isRunning } = promptEditor({
    label: "The agent's prompt", unit: "Cases done", saved: () => state.prompt, isEdited, idle, load,
    status: ({ stage, done, total }) => total > 1 ? `${stage}: ${count(done)} of ${count(total)}` : "Starting",
  });

  async function load(against = null) {
    const now = await call("overview", { against });
    const page = now.number && await call("find", { shown: [now.number, now.against] });
    const wasEdited = state && isEdited();
    state = now;
    if (!wasEdited) editor.value = state.prompt;
    drawFigures();
    drawControls();
    drawRows(page?.counts);
  }

  const run = guarded(async () => {
    if (isRunning()) return;
    fill(problem);
    await follow(call("start", { prompt: isEdited() ? editor.value : state.prompt }));
  });

  async function follow(started) {
    const trial = await watch(started, 1, load);
    if (trial.error) fill(problem, notice(trial.error, "fail"));
    else if (trial.budget) fill(problem, notice(`Stopped at ${trial.budget}. Run goes on from there.`, "info"));
  }

  function idle() {
    const isNew = isEdited() || !state.is_run;
    return [
      h("button.wb-primary", { "data-focus": "run", onclick: run }, !isNew && state.has_work ? "Run the rest" : "Run"),
      h("span.wb-small.wb-muted.wb-grow", !state.number ? ""
        : isEdited() ? `Edited. The figures are still those of v${state.number}.`
        : isNew ? `The figures are those of v${state.number}, which had another prompt, model or code.`
        : !state.has_work && "Edit the prompt, and press Ctrl Enter."),
    ];
  }

  function drawFigures() {
    const { name, number, best, set_aside: aside } = state;
    redraw(title, h("h2", `Agent lab: ${name}`), number && h("span.wb-badge.wb-info", `v${number}`),
      h("span.wb-small.wb-muted.wb-grow.wb-clip", state.model),
      aside > 0 && h("span.wb-badge.wb-warn", { title: "They ran on other cases or evaluators. wb.list_runs() has them." },
        `${count(aside)} earlier ${aside > 1 ? "versions" : "version"} set aside`));
    const fell = Object.values(state.figures ?? {}).flat().some((row) => row.verdict === "worse");
    fill(halves, number && h(".wb-conclusion", notice(state.conclusion, number === best ? "pass" : fell ? "fail" : "info")),
      half(state, "tune"), half(state, "sealed"));

    const others = state.versions.filter((each) => each.number !== number);
    const onchange = guarded((event) => load(Number(event.target.value)));
    redraw(changes, others.length > 0 && h("label.wb-row.wb-label", "Compared with",
      h("select", { "data-focus": "against", onchange, value: state.against ?? "" },
        !state.against && h("option", { value: "" }, "none"),
        others.map((each) => h("option", { value: each.number }, `v${each.number}`)))),
    state.changes?.map(([part, words]) => [part !== "prompt" && h("h3", part), diff(words)]));

    versions.hidden = !number;
    redraw(versions, h("h3", "Versions"), state.versions.map((each) =>
      h("button.wb-version", {
        "aria-pressed": each.number === number, "data-focus": `v${each.number}`, onclick: () => use(each.number),
        title: [...each.sealed.map((row) => `${row.evaluator}: ${row.result}`), each.prompt].join("\n"),
      },
      h("b", `v${each.number}`),
      h("span.wb-small.wb-clip", each.sealed.length ? `${each.sealed.map(figure).join(" · ")} sealed` : "tuning half only"),
      each.number === best && h("span.wb-badge.wb-pass", "best"))),
    h(".wb-grow"),
    state.load && h("code.wb-mono.wb-muted", { title: "Loads this version in another notebook" }, `wb.load_agent(${JSON.stringify(state.load)})`));
  }

  /** It opens on what most needs reading: what broke, or else what was mended, or else what fails. */
  function drawRows(counts) {
    if (!state.number) return fill(rows);
    const shown = [state.number, state.against];
    const outcome = ["worse", "better", "failed"].find((each) => counts[each] > 0) ?? null;
    const own = h(".wb-lab-explorer", { tabindex: -1 });
    const data = { ...state, agents: [], numeric: [], chips: state.against ? COMPARED : ALONE, filter: { outcome } };
    redraw(rows, fill(own, explorer(own, data, (method, args) => call(method, { ...args, shown }))));
  }

  /** A cell or another view has run the lab. */
  const catchUp = guarded(async () => {
    if (isRunning()) return;
    await ((await call("progress"))?.running ? follow() : load());
  });

  const toRows = () => (rows.querySelector(".wb-list") ?? root).focus({ preventScroll: true });
  keys(root, { "Mod+Enter": run, e: () => editor.focus(), Escape: toRows });
  fill(root, h(".wb-empty", "Waiting for the kernel…"));
  await load();
  fill(root, title,
    h(".wb-pad.wb-lab-top", h(".wb-stack.wb-editor", h(".wb-stack.wb-tight", h("h3", "Prompt"), editor), controls, problem, changes), halves),
    versions, rows);
  listen("changed", catchUp);
  if ((await call("progress"))?.running) await guarded(follow)();
}
