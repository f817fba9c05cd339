// Accepting, editing and rejecting cases. A decision shows only once the kernel has saved it.
import { caseForm } from "./case_form.js";
import { coverageMap } from "./coverage_map.js";
import { fill, h, keys, oneGesture, text } from "./dom.js";
import { badge, count, hints, notice } from "./parts.js";
import { transcript } from "./transcript.js";

const DECISIONS = {
  accepted: ["passed", "Accepted"],
  rejected: ["failed", "Rejected"],
  pending: ["pending", "To review"],
};
const SHORT_FIELD = 48;

export async function mount(root, { file, dimensions, wanted }, call, listen) {
  const [bar, problem, main, side] = [h(".wb-bar"), h(""), h(".wb-stack"), h("")];
  let rows = [], current = null, shown = null, form = null, filter = [], busy = false, isStale = true;

  const once = oneGesture(root);
  const listed = () => rows.filter((row) => filter.every(([at, value]) => row.cell[at] === value));
  const total = (decision) => rows.filter((row) => row.decision === decision).length;

  /** One exchange with the kernel at a time, so that a key never acts on a case that was not seen. */
  async function attempt(work) {
    if (busy) return;
    busy = true;
    root.setAttribute("aria-busy", "true");
    try {
      await work();
      fill(problem);
      draw();
    } catch (error) {
      fill(problem, notice(error.message, "fail"));
    } finally {
      busy = false;
      root.setAttribute("aria-busy", "false");
    }
    catchUp();
  }

  /** Read the decisions again, and stay on the same case. An open form is left alone. */
  function catchUp() {
    if (!isStale || form || busy) return;
    isStale = false;
    return attempt(async () => {
      rows = await call("rows");
      await open(rows.find((row) => row.id === current?.id) ?? nextPending());
    });
  }

  async function open(row) {
    shown = row ? await call("show", { id: row.id }) : null;
    current = row;
  }

  function nextPending() {
    const list = listed(), at = list.indexOf(current);
    return [...list.slice(at + 1), ...list].find((row) => row.decision === "pending") ?? list[at] ?? list[0];
  }

  const step = (by) => !form && attempt(() => open(listed()[listed().indexOf(current) + by] ?? current));

  const decide = (decision) => !form && current && attempt(async () => {
    Object.assign(current, await call("decide", { id: current.id, decision }));
    await open(nextPending());
  });

  function write(isNew) {
    if (form || busy || !(isNew || current)) return;
    const cell = dimensions.map(([, values], at) =>
      isNew ? filter.find(([place]) => place === at)?.[1] ?? values[0] : current.cell[at]);
    form = { id: isNew ? null : current.id, ...caseForm(isNew ? null : shown.form, dimensions, cell) };
    draw();
    form.focus();
  }

  const save = () => form && attempt(async () => {
    const saved = await call("save", { id: form.id, ...form.read() });
    const row = form.id ? Object.assign(current, saved) : saved;
    if (!form.id) rows.push(row);
    if (!listed().includes(row)) filter = [];
    form = null;
    await open(row);
  });

  function cancel() {
    if (busy) return;
    form = null;
    fill(problem);
    draw();
    catchUp();
  }

  const choose = (cell) => !form && attempt(() => {
    filter = JSON.stringify(cell) === JSON.stringify(filter) ? [] : cell;
    return open(nextPending());
  });
  const drawMap = coverageMap(side, dimensions, wanted, choose);

  const button = (words, onclick, attributes) => h("button", { onclick, ...attributes }, words);

  function editing() {
    return [
      h(".wb-row", h("h2.wb-grow", form.id ? "Edit this case" : "A new case"),
        button("Cancel", once(cancel)), button("Save and accept", once(save), { class: "wb-primary" })),
      form.element,
    ];
  }

  function reading() {
    const list = listed(), at = list.indexOf(current);
    const choice = (words, decision, tone) =>
      button(words, once(() => decide(decision)), { class: tone, "aria-pressed": current.decision === decision });
    const [short, long] = [true, false].map((is) => shown.fields.filter(([, v]) => v.length <= SHORT_FIELD === is));
    return [
      h(".wb-row",
        button("←", () => step(-1), { "aria-label": "Previous", disabled: at <= 0 }),
        button("→", () => step(1), { "aria-label": "Next", disabled: at >= list.length - 1 }),
        h("span.wb-number.wb-place", `${count(at + 1)} of ${count(list.length)}`),
        badge(...DECISIONS[current.decision]), h(".wb-grow"),
        choice("Accept", "accepted", "wb-pass"), button("Edit", once(() => write(false))), choice("Reject", "rejected", "wb-fail")),
      transcript(shown.item),
      long.map(([name, value]) => h("", h("h3", name), h(".wb-long-field.wb-scroll", text(value)))),
      h(".wb-row.wb-small", short.map(([name, value]) => h("span.wb-field", h("span.wb-muted", name), " ", value))),
    ];
  }

  function draw() {
    const hadFocus = root.contains(document.activeElement);
    const pending = total("pending");
    fill(bar, h("h2", "Review cases"),
      h("span.wb-muted.wb-grow.wb-totals", { role: "status" },
        `${count(total("accepted"))} accepted · ${count(total("rejected"))} rejected · `,
        pending ? `${count(pending)} to review` : "none left to review"),
      filter.length > 0 && button(`Only ${filter.map(([, value]) => value).join(", ")} ✕`, () => choose([]), { disabled: !!form }),
      button("New case", () => write(true), { disabled: !!form }));
    fill(main, form ? editing() : current ? reading() : h(".wb-empty", "No case here yet. Write one with New case."));
    drawMap(rows, filter);
    if (hadFocus && !root.contains(document.activeElement)) root.focus({ preventScroll: true });
  }

  fill(root, bar, h(".wb-pad.wb-review-cases", h(".wb-stack", problem, main), dimensions.length > 0 && side),
    h(".wb-foot", hints({ A: "accept", R: "reject", E: "edit", N: "new", "← →": "move", "Ctrl Enter": "save" }),
      h(".wb-grow"), `Saved as you go, in ${file}`));
  keys(root, {
    a: once(() => decide("accepted")), r: once(() => decide("rejected")),
    e: () => write(false), n: () => write(true),
    ArrowLeft: () => step(-1), ArrowRight: () => step(1), "Mod+Enter": once(save),
  });
  listen("changed", () => { isStale = true; catchUp(); });
  await catchUp();
}
