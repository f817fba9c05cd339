// What the judge lab and the agent lab share. Their common layout is in lab_parts.css.
import { fill, h } from "./dom.js";
import { notice } from "./parts.js";

const POLL_MS = 250;

/** `root` takes the focus when a control goes, and `problem` shows what went wrong. */
export function labParts(root, problem, call) {
  /** An event handler whose failure is shown. */
  const guarded = (work) => async (...given) => {
    try {
      await work(...given);
    } catch (error) {
      fill(problem, notice(error.message, "fail"));
    }
  };

  /** Redraw a part, keeping the keyboard's place in it. */
  function redraw(part, ...children) {
    const had = part.contains(document.activeElement) && document.activeElement;
    fill(part, children);
    if (!had) return;
    const same = [...part.querySelectorAll("[data-focus]")].find((each) => each.dataset.focus === had.dataset.focus);
    (same && !same.disabled ? same : root).focus({ preventScroll: true });
  }

  /**
   * The prompt's `editor` with its `controls`: the `idle()` ones, or else Stop and a bar.
   * `saved()` is the kernel's prompt, `status(trial)` words the progress, and `load()` reads the lab.
   */
  function promptEditor({ label, unit, saved, isEdited, idle, status, load }) {
    let trial = null;
    let unsent = null; // An edit that was put aside to look at another version.
    const controls = h(".wb-row");
    const editor = h("textarea", { rows: 4, dir: "auto", "aria-label": label, oninput: drawControls });
    const offer = (prompt) => { editor.value = prompt; drawControls(); editor.focus(); };
    const restore = () => { const edit = unsent; unsent = null; offer(edit); };

    function drawControls() {
      editor.readOnly = Boolean(trial);
      if (trial && controls.querySelector("progress")) {
        controls.querySelector("progress").value = trial.done / trial.total;
        controls.querySelector("[role=status]").textContent = status(trial);
        return;
      }
      redraw(controls, trial ? [
        h("button", { "data-focus": "run", onclick: guarded(() => call("stop")) }, "Stop"),
        h("progress.wb-grow", { value: 0, "aria-label": unit }),
        h("span.wb-small.wb-muted.wb-number", { role: "status" }, "Starting"),
      ] : [...idle(), unsent != null && h("button.wb-quiet.wb-small", { onclick: restore }, "Restore my edit")]);
    }

    /** Show a trial's progress until it and then `after()` have ended, and return how it ended. */
    async function watch(started, total, after) {
      let now;
      trial = { done: 0, total };
      drawControls();
      try {
        await started;
        while ((now = await call("progress"))?.running) {
          trial = now;
          drawControls();
          await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        }
        await after?.();
      } finally {
        trial = null;
        drawControls();
      }
      return now;
    }

    const use = guarded(async (number) => {
      if (trial) return;
      fill(problem);
      if (isEdited()) unsent = editor.value;
      await call("use", { number });
      editor.value = saved();
      await load();
    });
    return { editor, controls, drawControls, offer, watch, use, isRunning: () => Boolean(trial) };
  }
  return { guarded, redraw, promptEditor };
}
