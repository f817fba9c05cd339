// The form in which a case is edited or written.
import { h } from "./dom.js";

const ROLES = { user: "User", assistant: "Agent", tool: "Tool result", system: "Instructions", developer: "Instructions" };
const EXPECTATIONS = {
  criteria: ["Criteria", "What a good next reply does"],
  expected_tool_calls: ["Expected tool calls", '[{"name": "...", "args": {...}}], or [] for none'],
  expected: ["Expected", "The reference answer"],
  key_points: ["Key points", '["...", "..."]'],
};
const BLANK = { turns: [{ role: "assistant", text: "" }, { role: "user", text: "" }], expects: { criteria: "" } };

const box = (title, value, attributes) => h("label.wb-stack.wb-tight", h("span.wb-label", title),
  h("textarea", { value, dir: "auto", rows: Math.min(6, 1 + Math.floor(value.length / 70)), ...attributes }));
const typed = (label) => label.querySelector("textarea").value;

/** `read()` gives what the kernel's `save` takes. An emptied turn is dropped there. */
export function caseForm(given, dimensions, cell) {
  const { turns, expects } = given ?? BLANK;
  const said = [];
  const talk = h(".wb-stack");
  function addTurn(turn) {
    said.push([turn, box(ROLES[turn.role], turn.text, { placeholder: "Left empty, this turn is dropped" })]);
    talk.append(said.at(-1)[1]);
  }
  turns.forEach(addTurn);

  const wants = Object.entries(EXPECTATIONS).map(([name, [title, placeholder]]) =>
    [name, box(title, expects[name] ?? "", { placeholder, class: name === "expected_tool_calls" ? "wb-mono" : null })]);
  const boxes = (isUsed) => wants.filter(([name]) => name in expects === isUsed).map(([, label]) => label);
  const selects = dimensions.map(([name, values], at) =>
    h("select", { value: cell[at], "aria-label": name },
      [...new Set([...values, cell[at]])].map((value) => h("option", { value }, value))));

  return {
    element: h(".wb-stack", talk,
      h("", h("button.wb-quiet", { onclick: () => BLANK.turns.forEach(addTurn) }, "+ Add a turn")),
      boxes(true),
      h("details", h("summary.wb-label", "Other expectations"), h(".wb-stack", boxes(false))),
      h(".wb-row", selects.map((select, at) => h("label.wb-stack.wb-tight", h("span.wb-label", dimensions[at][0]), select)))),
    focus: () => said.at(-1)?.[1].querySelector("textarea").focus(),
    read: () => ({
      turns: said.map(([turn, label]) => ({ ...turn, text: typed(label) })),
      expects: Object.fromEntries(wants.map(([name, label]) => [name, typed(label)])),
      cell: selects.map((select) => select.value),
    }),
  };
}
