// The browser's half of `workbench_widgets.panel.Panel`.
import { fill, h } from "./dom.js";
import { media } from "./media.js";
import { notice } from "./parts.js";

/** An anywidget that runs `mount(root, data, call, listen)`. */
export function widget(mount, scope) {
  // A panel may be on show in several places. Any view that is still open can fetch for them all.
  const loaders = new Set();
  media.load = (file) => [...loaders].at(-1)(file);

  function render({ model, el }) {
    // Every view of a panel hears every reply, so each marks its own requests.
    const view = Math.random().toString(36).slice(2);
    const waiting = new Map();
    const listeners = new Map();
    let sent = 0;

    const call = (method, args = {}) => new Promise((resolve, reject) => {
      const id = `${view}-${sent++}`;
      waiting.set(id, { resolve, reject });
      model.send({ id, method, args });
    });

    function receive({ id, event, json, error }) {
      if (event) return listeners.get(event)?.(JSON.parse(json));
      const request = waiting.get(id);
      waiting.delete(id);
      if (error === undefined) request?.resolve(JSON.parse(json));
      else request?.reject(new Error(error));
    }
    model.on("msg:custom", receive);
    const load = (file) => call("media", { file });
    loaders.add(load);

    // The attribute keeps JupyterLab's shortcuts, such as D D to delete the cell, out of the panel.
    const root = h(".wb.wb-panel.tex2jax_ignore.mathjax_ignore", { class: scope, tabindex: 0, "data-lm-suppress-shortcuts": "true" });
    root.addEventListener("keydown", (event) => event.stopPropagation());
    el.append(root);
    const listen = (event, listener) => listeners.set(event, listener);
    (async () => mount(root, JSON.parse(model.get("_data")), call, listen))()
      .catch((error) => fill(root, notice(error.message, "fail")));
    return () => {
      loaders.delete(load);
      model.off("msg:custom", receive);
    };
  }
  return { render };
}
