// The filters, the list of rows and the open row. Rows come a page at a time, through `call`.
import { fill, h, keys } from "./dom.js";
import { count, hints, notice } from "./parts.js";
import { detail, line } from "./row.js";

const OUTCOMES = [
  [null, "All", ""],
  ["failed", "Failed", "wb-fail"],
  ["passed", "Passed", "wb-pass"],
  ["paused", "Paused", "wb-fail"],
  ["agent_error", "Agent errors", "wb-fail"],
  ["error", "Errors", "wb-warn"],
  ["n/a", "Not applicable", ""],
];
const TYPING_PAUSE_MS = 200;

/** `root` takes the keys. `data.first`, if given, is the first page of `data.filter`. */
export function explorer(root, data, call) {
  const size = data.page_size;
  const outcomes = data.chips ?? OUTCOMES;
  const keep = data.keeps_turns && ((turn) => call("keep_turn", turn));
  const named = data.agents.length > 1;
  const filter = { ...data.filter };
  const id = `wb-${Math.random().toString(36).slice(2)}`;
  let pages = new Map(data.first ? [[0, data.first]] : []); // Each is a page, or the promise of one.
  let shown = null;
  let position = 0;
  let latest = 0;

  const list = h(".wb-list.wb-scroll", { role: "listbox", tabindex: 0, "aria-label": "Rows" });
  const reading = h(".wb-reading.wb-scroll", { tabindex: 0, role: "region", "aria-label": "The open row" });
  const split = h(".wb-split", list, reading);
  const nothing = h(".wb-empty", { hidden: true });
  const problem = h(".wb-pad", { hidden: true });
  const place = h("span.wb-number.wb-place", { role: "status" });
  const stepper = (name, mark, step) =>
    h("button.wb-quiet", { "aria-label": name, title: name, onclick: () => go(position + step) }, mark);
  const [back, forward] = [stepper("Previous row", "‹", -1), stepper("Next row", "›", 1)];

  const chips = outcomes.map(([outcome, , tone]) =>
    h("button", { class: tone, onclick: () => change({ outcome }) }));
  let typing;
  const search = h("input.wb-search", {
    type: "search", placeholder: "Search", "aria-label": "Search", value: filter.text ?? "",
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(() => change({ text: search.value }), TYPING_PAUSE_MS);
    },
    onkeydown: (event) => event.key === "Enter" && !event.isComposing && list.focus(),
  });
  const menus = {
    agent: menu("Agent", (agent) => change({ agent })),
    evaluator: menu("Evaluator", (evaluator) => {
      change({ evaluator, order: data.numeric.includes(evaluator) ? filter.order : null });
      offerOrders();
    }),
    order: menu("Order", (order) => change({ order })),
    field: menu("Field", (field) => {
      change({ field, value: null });
      offerValues();
    }),
    value: menu("Value", (value) => change({ value })),
  };

  function menu(name, choose) {
    return h("select", { "aria-label": name, hidden: true, onchange: ({ target }) => choose(target.value || null) });
  }

  function offer(name, none, values, words = (value) => value.slice(0, 80)) {
    fill(menus[name], h("option", { value: "" }, none), values.map((value) => h("option", { value }, words(value))));
    menus[name].value = filter[name] ?? "";
    menus[name].hidden = values.length === 0;
  }

  function offerOrders() {
    const orders = data.numeric.includes(filter.evaluator) ? ["lowest", "highest"] : [];
    offer("order", "In the run's order", orders, (order) => `The ${order} first`);
  }

  async function offerValues() {
    const { field, value } = filter;
    const values = field ? await call("values", { field }).catch(report) : [];
    if (values && field === filter.field) offer("value", "Any value", [...new Set([...values, value ?? []].flat())]);
  }

  function report(error) {
    fill(problem, notice(error.message, "fail")).hidden = false;
  }

  function change(changes) {
    Object.assign(filter, changes);
    pages = new Map();
    shown = null;
    go(0);
  }

  function fetchPage(number) {
    const own = pages;
    if (!own.has(number)) {
      const asked = call("find", { ...filter, start: number * size });
      asked.then((page) => own.set(number, page), () => own.delete(number));
      own.set(number, asked);
    }
    return own.get(number);
  }

  async function go(wanted) {
    position = Math.max(0, Math.min(wanted, (shown?.total ?? 1) - 1));
    const turn = ++latest;
    const number = Math.floor(position / size);
    let page = fetchPage(number);
    if (page instanceof Promise) {
      split.setAttribute("aria-busy", true);
      fill(place, "Loading…");
      page = await page.catch(report);
      if (turn !== latest) return;
    }
    split.removeAttribute("aria-busy");
    if (!page) return fill(place);
    if (page !== shown) showPage(page, number * size);
    showRow(position % size);
    // Fetch the next page when its first row is near, so that stepping onto it doesn't wait.
    if (position % size >= size / 2 && (number + 1) * size < page.total) fetchPage(number + 1);
    if (position % size < size / 5 && number > 0) fetchPage(number - 1);
  }

  function showPage(page, start) {
    shown = page;
    problem.hidden = true;
    const onlyNumbers = page.counts.all > 0 && page.counts.failed === 0 && page.counts.passed === 0;
    outcomes.forEach(([outcome, name], index) => {
      const [rows, pressed] = [page.counts[outcome ?? "all"], outcome === (filter.outcome ?? null)];
      fill(chips[index], name, " ", h("span.wb-count", count(rows))).setAttribute("aria-pressed", pressed);
      chips[index].hidden = index > (onlyNumbers ? 0 : 2) && !rows && !pressed;
    });
    const more = (words, target) => h(".wb-more", { "aria-hidden": true, onclick: () => go(target) }, words);
    fill(list,
      start > 0 && more("Earlier rows", start - 1),
      page.rows.map((row, index) =>
        h(".wb-line", { role: "option", id: `${id}-${index}`, onclick: () => go(start + index) }, line(row, filter.evaluator, named))),
      start + size < page.total && more(`${count(page.total - start - size)} more`, start + size));
    const filtered = ["outcome", "agent", "value", "text"].some((name) => filter[name]);
    fill(nothing, filtered ? "No row fits these filters." : data.empty ?? "This run has no rows yet.");
    nothing.hidden = page.total > 0;
    split.hidden = page.total === 0;
  }

  function showRow(index) {
    fill(place, shown.total ? `${count(position + 1)} of ${count(shown.total)}` : "No rows");
    back.setAttribute("aria-disabled", position === 0);
    forward.setAttribute("aria-disabled", position >= shown.total - 1);
    if (!shown.total) return fill(reading);
    fill(reading, detail(shown.rows[index], named, keep)).scrollTop = 0;
    const chosen = list.querySelectorAll(".wb-line")[index];
    list.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    chosen.setAttribute("aria-selected", true);
    list.setAttribute("aria-activedescendant", chosen.id);
    // scrollIntoView would move the notebook as well.
    const bottom = chosen.offsetTop + chosen.offsetHeight - list.clientHeight;
    list.scrollTop = Math.min(chosen.offsetTop, Math.max(list.scrollTop, bottom));
  }

  const move = (step) => () => go(position + step);
  const only = (outcome) => () => change({ outcome: filter.outcome === outcome ? null : outcome });
  keys(root, {
    j: move(1), k: move(-1), ArrowRight: move(1), ArrowLeft: move(-1),
    f: only(outcomes[1][0]), p: only(outcomes[2][0]), "/": () => search.focus(), Escape: () => list.focus(),
  });
  keys(list, {
    ArrowDown: move(1), ArrowUp: move(-1), PageDown: move(10), PageUp: move(-10),
    Home: () => go(0), End: () => go(Infinity), Enter: () => reading.focus(),
  });

  offer("agent", "All agents", named ? data.agents : []);
  offer("evaluator", "All evaluators", data.evaluators);
  offerOrders();
  go(0);
  call("fields").then((names) => offer("field", "Filter by field", names), report).then(offerValues);

  return h(".wb-explorer",
    h(".wb-bar.wb-filters", h(".wb-chips", { role: "group", "aria-label": "Outcome" }, chips), Object.values(menus), search),
    problem, split, nothing,
    h(".wb-foot", back, place, forward, h(".wb-grow"), hints({ "j k": "next, previous", f: outcomes[1][0], p: outcomes[2][0], "/": "search" })));
}
