// Failure modes, each with its notes: to rename, merge, split and move, and to make a judge from.
import { fill, h } from "./dom.js";
import { count, interval, notice } from "./parts.js";
import { percent } from "./verdict.js";

const OTHER = "Other";
const MORE = 50;

export function modesView(root, call, polled, openLab) {
  let state = null;
  let busy = false;
  let loads = 0;
  let editing = null;
  const ticked = new Set();
  const opened = new Map(); // By mode, how many of its notes were asked for.
  const problem = h(".wb-problem");
  const body = h(".wb-stack");
  root.append(h(".wb-pad.wb-stack", problem, body));

  async function load() {
    const turn = ++loads;
    if (!state) fill(body, h(".wb-empty", "Grouping the notes… The first time, a model may have to be downloaded."));
    try {
      const found = await polled("overview");
      for (const mode of found.modes) {
        if (opened.has(mode.id)) mode.notes = await call("members", { mode: mode.id, count: opened.get(mode.id) });
      }
      if (turn !== loads) return;
      const isSame = JSON.stringify(found) === JSON.stringify(state);
      state = found;
      if (!isSame) draw();
    } catch (error) {
      fill(problem, notice(error.message, "fail"));
      if (!state) fill(body);
    }
  }

  /** One edit at a time, so that a double click acts once. */
  async function act(method, args, then) {
    if (busy) return;
    busy = true;
    root.setAttribute("aria-busy", true);
    fill(problem);
    try {
      await call(method, args);
      ticked.clear();
      editing = null;
      draw();
      await then?.();
    } catch (error) {
      fill(problem, notice(error.message, "fail"));
      problem.scrollIntoView({ block: "nearest" });
    }
    await load();
    root.setAttribute("aria-busy", busy = false);
  }

  function draw() {
    const hadFocus = root.contains(document.activeElement);
    fill(body,
      h("", h("h2", state.headline), state.sentences.map((each) => h(".wb-small.wb-muted.wb-text", each))),
      state.modes.map(card));
    if (hadFocus) (body.querySelector("form input") ?? root).focus({ preventScroll: true });
  }

  const button = (selector, words, onclick) =>
    h(`button.wb-small${selector}`, { type: "button", onclick: (event) => event.detail > 1 || onclick() }, words);

  /** Choosing does nothing until the button is pressed, since arrow keys change a closed list. */
  function chooser(label, verb, modes, choose) {
    const go = button("", verb, () => choose(list.value));
    const list = h("select.wb-small", { "aria-label": label, onchange: () => { go.hidden = !list.value; } },
      h("option", { value: "" }, `${label}…`), modes.map((each) => h("option", { value: each.id }, each.mode)));
    go.hidden = true;
    return modes.length > 0 && [list, go];
  }

  function card(mode) {
    const isMode = mode.id !== OTHER;
    const others = state.modes.filter((each) => ![mode.id, OTHER].includes(each.id));
    const keys = () => mode.notes.map((each) => each.key).filter((key) => ticked.has(key));
    const forTicked = h(".wb-row.wb-ticked", { hidden: !keys().length },
      button("", "Split off as a new mode", () => act("split", { mode: mode.id, keys: keys() })),
      chooser("Move to", "Move", isMode ? [...others, { id: OTHER, mode: OTHER }] : others, (to) => act("move", { keys: keys(), to })));
    const note = ({ key, note: words, by, sealed, said }) => h("label.wb-mode-note",
      h("input", {
        type: "checkbox", checked: ticked.has(key),
        onchange({ target }) {
          ticked[target.checked ? "add" : "delete"](key);
          forTicked.hidden = !keys().length;
        },
      }),
      h(".wb-grow",
        h("", h("span.wb-text", { dir: "auto" }, words), " ", h("span.wb-small.wb-muted", by), " ",
          sealed && h("span.wb-badge", { title: "Its conversation tests a judge, so it is not shown and shapes no prompt" }, "sealed")),
        said && h(".wb-small.wb-muted.wb-clip", { dir: "auto", title: said }, said)));
    const showMore = () => {
      opened.set(mode.id, mode.notes.length + MORE);
      load();
    };
    return h("section.wb-card.wb-mode.wb-stack", { "aria-label": mode.mode },
      h(".wb-row",
        h("h2.wb-grow", { dir: "auto" }, mode.mode),
        h("span.wb-number", `${count(mode.count)} ${mode.count === 1 ? "conversation" : "conversations"}`),
        mode.rate != null && [interval(mode.rate, mode.low, mode.high),
          h("span.wb-number.wb-rate", h("b", percent(mode.rate)), h("span.wb-small.wb-muted", ` ${percent(mode.low)} to ${percent(mode.high)}`))]),
      editing === mode.id && naming(mode),
      mode.gathers && h(".wb-small.wb-text", h("b", "Gathers where "), mode.gathers),
      h(".wb-mode-notes", mode.notes.map(note)),
      forTicked,
      h(".wb-row",
        mode.total > mode.notes.length && button(".wb-quiet", `Show more of the ${count(mode.total)} notes`, showMore),
        h(".wb-grow"),
        isMode && [
          button("", "Edit", () => { editing = mode.id; draw(); }),
          chooser("Merge into", "Merge", others, (into) => act("merge", { mode: mode.id, into })),
          button(".wb-primary", mode.judge ? "Open its judge" : "Make a judge", () => act("make_judge", { mode: mode.id }, openLab))]));
  }

  function naming(mode) {
    const name = h("input", { value: mode.mode, maxlength: state.longestName, required: true, dir: "auto" });
    const fault = h("input", { value: mode.fault, maxlength: state.longestFault, placeholder: mode.told, dir: "auto" });
    const close = () => { editing = null; draw(); };
    return h("form.wb-stack.wb-tight.wb-naming", {
      onsubmit(event) {
        event.preventDefault();
        act("rename", { mode: mode.id, name: name.value, fault: fault.value });
      },
      onkeydown: (event) => event.key === "Escape" && close(),
    },
    h("label.wb-label", "Name", name),
    !mode.judge && h("label.wb-label", "What goes wrong, for its judge to look for", fault),
    h(".wb-row", h("button.wb-small.wb-primary", "Save"), button(".wb-quiet", "Cancel", close)));
  }

  return { load };
}
