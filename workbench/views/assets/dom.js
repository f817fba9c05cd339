// Building elements. Strings only ever become text nodes, so nobody's words can become markup.

/**
 * `h("button.wb-primary", { onclick, disabled: true }, "Run")`. The attributes are optional.
 * Children are nodes, text or arrays of them; null, undefined and false are left out.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  fill(element, children);
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name === "class") element.classList.add(...value.split(" ").filter(Boolean));
    else if (name === "value") element.value = value;
    else if (typeof value === "boolean" && !name.startsWith("aria-")) element.toggleAttribute(name, value);
    else element.setAttribute(name, value);
  }
  return element;
}

/** Replace an element's children. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Someone's words, in any script or direction, with their line breaks. */
export const text = (words) => h(".wb-text", { dir: "auto" }, words);

/**
 * Shortcuts within `root`, as in `{ j: next, Escape: close, "Mod+Enter": run }`, where Mod is Ctrl or
 * Cmd. In a field, only Escape and Mod keys act. Letters and digits work on any keyboard layout.
 */
export function keys(root, actions) {
  root.addEventListener("keydown", (event) => {
    if (event.altKey || event.isComposing) return;
    const modified = event.ctrlKey || event.metaKey;
    const typing = event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
    const pressing = [" ", "Enter"].includes(event.key) && event.target.matches("button, summary, a, input");
    if (!modified && event.key !== "Escape" && (typing || pressing)) return;
    const place = /^[ -~]+$/.test(event.key) ? null : /^(?:Key|Digit)(.)$/.exec(event.code)?.[1];
    const key = place ?? event.key;
    const action = actions[(modified ? "Mod+" : "") + (key.length === 1 ? key.toLowerCase() : key)];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action(event);
    // A redraw may have removed the focused element, which would hand the next key to the notebook.
    if (document.activeElement === document.body) root.focus({ preventScroll: true });
  });
}

const DOUBLE_TAP_MS = 400;

/**
 * One gesture is one action. With `const once = oneGesture(root)`, wrap each handler that replaces what
 * is on screen: `onclick: once(save)`, or `s: once(skip)` in `keys`. A held key acts once, nothing acts
 * until an action's promise has settled, and a double tap's second half reaches no control in `root`.
 */
export function oneGesture(root) {
  let busy = false;
  let timer;
  return (action) => async (event) => {
    const clicked = event?.type === "click";
    if (busy || event?.repeat || (clicked && (event.detail > 1 || root.classList.contains("wb-settling")))) return;
    if (clicked) {
      clearTimeout(timer);
      root.classList.add("wb-settling");
    }
    busy = true;
    try {
      const result = action(event);
      if (result?.then) await result;
    } finally {
      busy = false;
      if (clicked) timer = setTimeout(() => root.classList.remove("wb-settling"), DOUBLE_TAP_MS);
    }
  };
}
