// From reading to a judge: the labelling view, the failure modes and the lab, as three tabs.
import { fill, h } from "./dom.js";
import { mount as mountLab } from "./lab.js";
import { mount as mountReader } from "./label.js";
import { modesView } from "./modes.js";
import { notice } from "./parts.js";

const POLL_MS = 400;
const MAX_MARKS = 60;

export async function mount(root, data, call, listen) {
  /** For an action that answers null until its work is done. */
  async function polled(method) {
    for (;;) {
      const found = await call(method);
      if (found) return found;
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  }

  const reading = h(".wb-reader", { tabindex: -1 });
  const kinds = h(".wb-foot.wb-kinds", { role: "status", hidden: true });
  const pages = { Read: h("", reading, kinds), "Failure modes": h(".wb-modes", { tabindex: -1 }), Judge: h("") };
  const tabs = Object.fromEntries(Object.keys(pages).map((name, place) =>
    [name, h("button", { type: "button", onclick: () => open(name) }, `${place + 1}. ${name}`)]));
  root.append(h(".wb-bar.wb-tabs", Object.values(tabs)), ...Object.values(pages));

  let shown;
  let counting = false;
  let isStale = false;
  const changed = {}; // The reader's listener, and the lab's.
  const reader = mountReader(reading, { ...data, title: "Read and note" }, async (method, args) => {
    const reply = await call(method, args);
    if (method === "sync") countKinds();
    return reply;
  }, (_, listener) => { changed.reader = listener; });
  const modes = modesView(pages["Failure modes"], call, polled, async () => {
    await openLab();
    open("Judge");
  });
  listen("edited", () => shown === "Failure modes" && modes.load());
  listen("changed", () => {
    Object.values(changed).forEach((listener) => listener());
    if (shown === "Failure modes") modes.load();
  });
  // A click or a Tab that lands on the panel itself goes on to where the keys are wanted.
  root.addEventListener("focus", (event) => shown === "Read" && !root.contains(event.relatedTarget) && reader.focus());
  reading.addEventListener("click", (event) => {
    if (event.target === document.activeElement || event.target.closest("button, summary, a, audio") || !getSelection().isCollapsed) return;
    reader.focus();
  });
  tabs.Judge.disabled = true;
  open("Read", false);
  if (await call("has_lab").catch(() => false)) await openLab();

  function open(name, focus = true) {
    shown = name;
    for (const [each, page] of Object.entries(pages)) {
      page.hidden = each !== name;
      tabs[each].setAttribute("aria-pressed", each === name);
    }
    if (name === "Failure modes") modes.load();
    if (name === "Read" && focus) {
      reader.focus();
      countKinds();
    }
    if (name === "Judge") pages.Judge.firstChild.focus({ preventScroll: true });
  }

  async function openLab() {
    const page = h(".wb-lab", { tabindex: -1 });
    fill(pages.Judge, page);
    tabs.Judge.disabled = false;
    const inLab = (method, args = {}) => call("in_lab", { method, args });
    mountLab(page, { rater: data.rater }, inLab, (_, listener) => { changed.lab = listener; })
      .catch((error) => fill(page, notice(error.message, "fail")));
  }

  async function countKinds() {
    isStale = true;
    if (counting) return;
    counting = true;
    try {
      while (isStale) {
        isStale = false;
        drawKinds(await polled("saturation"));
      }
    } catch (error) {
      fill(kinds, error.message).hidden = false;
    }
    counting = false;
  }

  /** A mark a note, tall where it brought a new kind. */
  function drawKinds({ curve, reached, sentence, crashes }) {
    const marks = curve.map((count, at) => h("i", { class: count > (curve[at - 1] ?? 0) ? "wb-new" : null }));
    fill(kinds,
      curve.length > 0 && [h("span.wb-marks", { "aria-hidden": true }, marks.slice(-MAX_MARKS)),
        reached ? h("b.wb-pass", sentence) : h("span", sentence)],
      crashes && h(".wb-crashes", crashes));
    kinds.hidden = !kinds.children.length;
  }
}
