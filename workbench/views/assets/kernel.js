// The browser's half of `workbench_widgets.panel.Panel`: calls, following changes, and a lost kernel.
import { fill, h } from "./dom.js";
import { media } from "./media.js";
import { notice } from "./parts.js";

const PATIENCE_MS = 4000;

/** An anywidget that runs `mount(root, data, call, listen)`. */
export function widget(mount, scope) {
  // A panel may be on show in several places. Any view that is still open can fetch for them all.
  const loaders = new Set();
  media.load = (file) => [...loaders].at(-1)(file);

  function render({ model, el }) {
    const made = JSON.parse(model.get("_data"));
    // Every view of a panel hears every reply, so each marks its own requests.
    const view = Math.random().toString(36).slice(2);
    const waiting = new Map();
    const listeners = new Map();
    let revision = made.revision; // That of what is on screen.
    let sent = 0;
    let isLost = false;
    let root = h("");

    const banner = h(".wb-kernel");
    const frame = h(".wb.wb-frame.tex2jax_ignore.mathjax_ignore", { class: scope, onpointerenter: check },
      made.warning ? notice(made.warning) : null, banner,
      h(".wb-body", h("span.wb-badge.wb-info.wb-click-first", "Click in the panel to use its keys"), root));
    frame.addEventListener("focusin", (event) => frame.contains(event.relatedTarget) || check());

    /** A call to a lost kernel never settles: the banner says so, once for the whole view. */
    const call = (method, args = {}) => new Promise((resolve, reject) => {
      const request = { method, resolve, reject };
      const id = `${view}-${sent++}`;
      waiting.set(id, request);
      try {
        model.send({ id, method, args });
      } catch {
        isLost = true;
        drawBanner();
      }
      if (made.quiet.includes(method)) return;
      if (isLost) banner.scrollIntoView({ block: "nearest" });
      request.timer = setTimeout(() => { request.isLate = true; drawBanner(); }, PATIENCE_MS);
    });

    function drawBanner() {
      const words = isLost ? `The notebook has stopped or was restarted. ${made.advice}`
        : [...waiting.values()].some((request) => request.isLate)
          ? `Waiting for the notebook, which may be running a cell. If it was restarted: ${made.advice}` : "";
      if (words !== banner.textContent) fill(banner, words ? notice(words, isLost ? "fail" : "warn") : null);
    }

    /** Any reply shows whether something else has changed what is on screen. This asks for one. */
    function check() {
      if (![...waiting.values()].some((request) => request.method === "ping")) call("ping").catch(() => {});
    }

    function receive({ id, event, json, error, before, after }) {
      if (event === "cell") return check();
      if (event) return listeners.get(event)?.(JSON.parse(json));
      const request = waiting.get(id);
      if (!request) return;
      waiting.delete(id);
      clearTimeout(request.timer);
      isLost = false;
      drawBanner();
      if (error === undefined) request.resolve(JSON.parse(json));
      else request.reject(new Error(error));
      const isStale = before !== undefined && before !== revision;
      revision = after ?? revision;
      if (isStale) setTimeout(() => (listeners.get("changed") ?? drawAgain)());
    }

    function draw(data) {
      const [old, hadFocus] = [root, root.contains(document.activeElement)];
      // The attribute keeps JupyterLab's shortcuts, such as D D to delete the cell, out of the panel.
      const own = root = h(".wb.wb-panel", { class: scope, tabindex: 0, "data-lm-suppress-shortcuts": "true" });
      own.addEventListener("keydown", (event) => event.stopPropagation());
      old.replaceWith(own);
      if (hadFocus) own.focus({ preventScroll: true });
      (async () => mount(own, data, call, (event, listener) => listeners.set(event, listener)))().catch(fail);
    }
    const fail = (error) => fill(root, notice(error.message, "fail"));
    const drawAgain = () => call("present").then((now) => draw({ ...made.data, ...now }), fail);

    // A comm is closed only after its model has heard that the kernel is going.
    const checkSoon = () => setTimeout(() => call("ping").catch(() => {}), 500);
    const load = (file) => call("media", { file });
    model.on("msg:custom", receive);
    model.on("comm_live_update", checkSoon);
    loaders.add(load);
    el.append(frame);
    draw(made.data);
    check();
    return () => {
      loaders.delete(load);
      model.off("msg:custom", receive);
      model.off("comm_live_update", checkSoon);
    };
  }
  return { render };
}
