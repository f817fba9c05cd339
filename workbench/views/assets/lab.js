// The judge lab. The kernel holds the state; this asks for it, and polls while a trial runs.
import { fill, h, keys, oneGesture } from "./dom.js";
import { confusion, half, versionButtons } from "./lab_figures.js";
import { labParts } from "./lab_parts.js";
import { rowDetail } from "./lab_row.js";
import { badge, count, hints, notice } from "./parts.js";
import { answer, word } from "./verdict.js";
import { diff } from "./word_diff.js";

const MANY_VERSIONS = 6;
const GROUPS = { disagree: "Disagree", mended: "Mended", broke: "Broke", left_out: "Left out", all: "All" };

export async function mount(root, { rater }, call, listen) {
  let state, page, opened, drawn;
  let shown = "disagree";
  let asking = 0; // An overview that is on its way will hold any change so far.

  const [title, problem, changes, halves, versions, finder, list, pager, detail] = [
    ".wb-bar", ".wb-stack.wb-problem", ".wb-stack.wb-tight.wb-changes", ".wb-halves", ".wb-bar.wb-versions",
    ".wb-stack.wb-finder", ".wb-scroll.wb-lab-list", ".wb-row.wb-pager.wb-small", ".wb-scroll.wb-pad.wb-lab-detail",
  ].map((selector) => h(selector));
  const isEdited = () => editor.value.trim() !== state.prompt;
  const { guarded, redraw, promptEditor } = labParts(root, problem, call);
  const { editor, controls, drawControls, offer, watch, use, isRunning } = promptEditor({
    label: "The judge's prompt", unit: "Items judged", saved: () => state.prompt, isEdited, idle, load,
    status: ({ aligning, done, total }) => aligning ? `Aligning: ${done}%` : `${count(done)} of ${count(total)}`,
  });
  const once = oneGesture(root);

  async function load(options = {}) {
    asking++;
    const found = await call("overview", options).finally(() => asking--);
    const wasEdited = state && isEdited();
    state = { ...found, rater };
    if (!wasEdited) editor.value = state.prompt;
    if (typeof shown === "string" && !state.counts[shown]) shown = state.counts.disagree ? "disagree" : "all";
    drawFigures();
    drawControls();
    drawOutcome();
    await show(shown, page?.start);
    if (state.running && !isRunning()) guarded(follow)(); // A cell began it, or this page before a reload.
  }

  const begin = guarded(async (method, args) => {
    if (isRunning()) return;
    fill(problem);
    await follow(call(method, args));
  });
  // Stop takes Run's place, where a double click would land. Neither waits for its job to end.
  const run = once(() => { begin("start", { prompt: editor.value }); });
  const align = once(() => { begin("align", { number: state.number }); });

  /** How the last Run or Align ended. A prompt that made no version can still be run. */
  function drawOutcome() {
    const { words, tone, prompt } = state.outcome ?? {};
    fill(problem, words && notice(words, tone), prompt && prompt !== editor.value.trim()
      && h("", h("button.wb-small", { onclick: () => offer(prompt) }, `Put its ${tone === "fail" ? "" : "best "}prompt in the editor`)));
  }

  async function follow(started) {
    await watch(started, state.sizes.tune + state.sizes.sealed);
    await load({ against: state.number });
  }

  function idle() {
    const asking = state.variables.map((name) => `{{${name}}}`).join(", ");
    return [
      h("button.wb-primary", { "data-focus": "run", onclick: run, disabled: !editor.value.trim() || !(state.sizes.tune + state.sizes.sealed) }, "Run"),
      h("button", {
        "data-focus": "align", onclick: align, disabled: isEdited() || !state.sizes.tune,
        title: "Write new prompts from the disagreements, and keep one if the sealed half shows it to be better",
      }, "Align"),
      h("span.wb-small.wb-muted.wb-grow", isEdited() ? `Edited. The figures are still those of v${state.number}.`
        : asking && `The prompt may use ${asking}.`),
    ];
  }

  function drawFigures() {
    const { name, number, sizes, set_aside: aside } = state;
    redraw(title, h("h2", `Judge lab: ${name}`), h("span.wb-badge.wb-info", `v${number}`),
      h("span.wb-small.wb-muted.wb-grow.wb-clip", state.model),
      h("span.wb-small.wb-muted", `${count(sizes.tune + sizes.sealed)} labelled items`),
      aside > 0 && h("span.wb-badge.wb-warn", { title: "Given under another scale or other criteria" }, `${count(aside)} labels set aside`),
      h("button.wb-quiet.wb-small", { "data-focus": "reload", onclick: guarded(() => load({ fresh: true, against: state.against })) }, "Reload labels"));
    fill(halves, half(state, "tune"), half(state, "sealed"));

    const others = state.versions.filter((each) => each.number !== number);
    const onchange = guarded((event) => load({ against: Number(event.target.value) || null }));
    const loading = `wb.load_judge(${JSON.stringify(name)}, ${number}${state.needs_model ? ", model=model" : ""})`;
    redraw(changes, others.length > 0 && h("label.wb-row.wb-label", "Compared with",
      h("select", { "data-focus": "against", onchange, value: state.against ?? "" },
        state.against == null && h("option", { value: "" }, "No version"),
        others.map((each) => h("option", { value: each.number }, `v${each.number}`)))),
    state.diff && diff(state.diff));
    redraw(versions, h("h3", "Versions"), versionButtons(state, use), h(".wb-grow"),
      h("code.wb-mono.wb-muted", { title: `Loads this version, which ran on ${state.model}, in another notebook` }, loading),
      state.versions.length >= MANY_VERSIONS && h(".wb-small.wb-muted.wb-caution",
        "The best of many sealed figures is partly luck. Label new items to confirm it."));
  }

  const show = guarded(async (group, start = 0, landing = 0) => {
    page = await call("listing", { show: group, number: state.number, against: state.against, start });
    shown = group;
    const tabs = Object.entries(GROUPS).filter(([key]) => state.counts[key] || ["disagree", "all"].includes(key));
    redraw(finder, h("h3", "Tuning rows"), confusion(state, shown, show),
      h(".wb-row.wb-groups", tabs.map(([key, name]) =>
        h("button.wb-small", { "aria-pressed": shown === key, "data-focus": key, onclick: () => show(key) },
          name, " ", h("b.wb-number", count(state.counts[key] ?? 0))))));
    redraw(list, page.rows.map((row) =>
      h("button.wb-lab-row", { "data-item": row.item, "data-focus": row.item, tabindex: -1, onclick: () => open(row.item) },
        h("span.wb-clip", { dir: "auto" }, row.text || "(empty)"),
        h("span.wb-row.wb-small.wb-muted", "People", answer(row.human, "Split"), "Judge",
          row.status && row.status !== "ok" ? badge(row.status) : answer(row.judge), h(".wb-grow"),
          row.change && h("b", { class: row.change === "mended" ? "wb-pass" : "wb-fail" }, GROUPS[row.change])))));
    const turn = (name, by, disabled) =>
      h("button.wb-quiet", { "data-focus": name, disabled, onclick: () => show(shown, page.start + by) }, name);
    const end = page.start + page.rows.length;
    redraw(pager, page.total > page.page && [
      turn("Previous", -page.page, page.start === 0), `${count(page.start + 1)} to ${count(end)} of ${count(page.total)}`,
      turn("Next", page.page, end === page.total)]);
    await open((page.rows.find((row) => row.item === opened) ?? page.rows.at(landing))?.item);
  });

  const open = guarded(async (item) => {
    opened = item;
    for (const row of list.children) {
      const isOpen = row.dataset.item === item;
      row.setAttribute("aria-current", isOpen);
      row.tabIndex = isOpen ? 0 : -1;
      if (isOpen) list.scrollTop = Math.max(row.offsetTop + row.offsetHeight - list.clientHeight, Math.min(list.scrollTop, row.offsetTop));
    }
    if (!item) return redraw(detail, h(".wb-empty", state.sizes.tune ? "No tuning row is in this group."
      : "No tuning row has a label yet. Label some with wb.widgets.label(run, rater=…)."));
    const row = await call("detail", { item });
    if (opened !== item) return;
    if (drawn?.item === item && detail.querySelector("form")) return drawn.draw(row, state);
    drawn = rowDetail(item, correct, once);
    drawn.draw(row, state);
    redraw(detail, drawn.element);
  });

  async function correct(label) {
    const now = await call("correct", label);
    rater = label.rater;
    drawn = null; // Its form has done its work.
    await load({ against: state.against });
    const counts = now != null && word(now) === label.label;
    const effect = counts ? "" : now == null ? " People are still split on this row." : ` With the other labels, the row still counts as ${word(now)}.`;
    const said = label.label === "n/a" ? "Does not apply" : label.label;
    fill(problem, notice(`Saved as “${said}”, under the name ${rater}.${effect}`, counts ? "pass" : "info"));
  }

  function move(by) {
    const next = page.rows.findIndex((row) => row.item === opened) + by;
    if (page.rows[next]) {
      open(page.rows[next].item);
      list.children[next].focus({ preventScroll: true });
    } else if (page.start + next >= 0 && page.start + next < page.total) show(shown, page.start + by * page.page, Math.min(0, by));
  }

  keys(root, {
    "Mod+Enter": run, e: () => editor.focus(), c: () => detail.querySelector(".wb-correct")?.click(),
    j: () => move(1), k: () => move(-1), ArrowDown: () => move(1), ArrowUp: () => move(-1),
    Escape: () => root.focus({ preventScroll: true }),
  });
  listen("changed", guarded(() => state && !isRunning() && !asking && load({ against: state.against })));
  fill(root, h(".wb-empty", "Waiting for the kernel…"));
  await load();
  fill(root, title,
    h(".wb-pad.wb-lab-top", h(".wb-stack.wb-editor", h(".wb-stack.wb-tight", h("h3", "Prompt"), editor), controls, problem, changes), halves),
    versions,
    h(".wb-lab-rows", h(".wb-lab-side", finder, list, pager), detail),
    h(".wb-foot", hints({ "Ctrl Enter": "run", E: "edit the prompt", "↑ ↓": "rows", C: "correct a label", Esc: "leave a field" })));
}
