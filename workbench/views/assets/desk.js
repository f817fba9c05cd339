// What a rater has before them: the workspace's last word, with the outbox laid over it.
import { outbox, outboxNames } from "./outbox.js";

const AT_ONCE = 20;
const AT_ONCE_CHARACTERS = 200_000;
const LATE_MS = 2500;
const RETRY_MS = 3000;
const GIVE_UP_MS = 15_000;

/** `send` reaches `Session.sync`. A packet has none: all its actions stay in the outbox. */
export function openDesk(data, send, changed) {
  const box = outbox(`${data.packet ? "packet" : data.recipe ? "panel" : "link"}:${data.queue}:${data.rater}`);
  const cards = new Map();
  const undoable = [];
  const desk = { box, late: false, problem: null, refusal: null, standing, act, undo, canUndo };
  let known = null;
  let sending = false;
  let retry;

  function accept(reply) {
    known = reply;
    for (const card of reply.cards) cards.set(card.id, card);
  }

  /** `card` is the next to label. Null until the workspace has answered once. */
  function standing() {
    if (!known) return null;
    let { done, skipped } = known;
    const away = new Map();
    for (const { kind, item, was } of box.all()) {
      if (kind === "again") {
        for (const [id, why] of away) if (why === "skip") away.delete(id);
        skipped = 0;
      } else if (send || cards.has(item)) {
        const step = kind === "undo" ? -1 : 1;
        if (step > 0 && away.get(item) === "label") continue;
        if ((was ?? kind) === "label") done += step;
        else skipped += step;
        if (step > 0) away.set(item, kind);
        else away.delete(item);
      }
    }
    return { done, skipped, total: known.total, card: cards.get(known.next.find((id) => !away.has(id))) };
  }

  function remember(action) {
    if (action.kind === "again") undoable.length = 0;
    else if (action.kind === "undo") undoable.pop();
    else undoable.push({ action, card: cards.get(action.item) });
  }

  function act(fields) {
    desk.refusal = null;
    remember(box.add({ ...fields, recipe: data.recipe }));
    flush();
  }

  function canUndo() {
    return Boolean(undoable.at(-1)?.card);
  }

  /** Returns the card to show again, and the answers that were given on it. */
  function undo() {
    const { action, card } = undoable.at(-1);
    act({ kind: "undo", of: action.id, item: action.item, was: action.kind });
    return { card, answers: action.answers };
  }

  async function flush() {
    if (!send || sending) return;
    clearTimeout(retry);
    sending = true;
    let size = 0;
    const actions = box.all().slice(0, AT_ONCE)
      .filter((action, place) => (size += JSON.stringify(action).length) < AT_ONCE_CHARACTERS || place === 0);
    const slow = setTimeout(() => changed((desk.late = true)), LATE_MS);
    try {
      const silence = new Promise((_, reject) => setTimeout(reject, GIVE_UP_MS, new TypeError()));
      const reply = await Promise.race([send({ actions, have: known?.next ?? [] }), silence]);
      accept(reply);
      actions.forEach(box.remove);
      const [refusal] = Object.values(reply.refused);
      Object.assign(desk, { late: false, problem: null, refusal: refusal ?? desk.refusal });
      if (box.all().length) retry = setTimeout(flush);
    } catch (error) {
      // A plain Error carries the workspace's own words, but for Jupyter's on a closed channel.
      const explained = error.name === "Error" && !error.message.startsWith("Cannot send");
      Object.assign(desk, { late: true, problem: explained ? error.message : null });
      retry = setTimeout(flush, RETRY_MS);
    }
    clearTimeout(slow);
    sending = false;
    changed();
  }

  if (data.packet) {
    accept(data.packet);
    box.all().forEach(remember);
    addEventListener("storage", () => changed(box.load()));
  }
  addEventListener("online", flush);
  addEventListener("beforeunload", (event) => !box.durable && box.all().length && event.preventDefault());
  flush();
  return desk;
}

/** Send what earlier panels left unsaved. A notebook that is run again may never reopen them. */
export async function rescue(call) {
  for (const name of outboxNames().filter((each) => each.startsWith("panel:"))) {
    const box = outbox(name);
    const actions = box.all();
    if (actions.length && await call("rescue", { recipe: actions[0].recipe, actions })) actions.forEach(box.remove);
  }
}
