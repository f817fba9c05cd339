// What the judge lab and the agent lab share. Their common layout is in lab_parts.css.
import { fill } from "./dom.js";
import { notice } from "./parts.js";

const POLL_MS = 250;

/** `root` takes the focus when a control goes, and `problem` shows what went wrong. */
export function labParts(root, problem) {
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
  return { guarded, redraw };
}

/** Show a trial's progress until it ends, and return how it ended. */
export async function poll(call, show) {
  let trial;
  while ((trial = await call("progress"))?.running) {
    show(trial);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  return trial;
}
