// A rater's session in the browser: the workspace's latest reply, plus the actions not yet saved.
import { outbox, outboxNames } from "./outbox.js";

const MAX_BATCH = 20;
const MAX_BATCH_CHARACTERS = 200_000;
const LATE_MS = 2500;
const RETRY_MS = 3000;
const TIMEOUT_MS = 15_000;

/** `send` reaches `Session.sync`. A packet has none: all its actions stay in the outbox. */
export function openSession(data, send, changed) {
  const box = outbox(`${data.packet ? "packet" : data.recipe ? "panel" : "link"}:${data.queue}:${data.rater}`);
  const cards = new Map();
  const undoable = [];
  const session = { box, late: false, problem: null, refusal: null, progress, act, undo, canUndo };
  let saved = null;
  let sending = false;
  let retry;

  function accept(reply) {
    saved = reply;
    for (const card of reply.cards) cards.set(card.id, card);
  }

  /** The counts and the next `card` to label, or null until the workspace has replied once. */
  function progress() {
    if (!saved) return null;
    let { done, skipped } = saved;
    const handled = new Map();
    for (const { kind, item, was } of box.all()) {
      if (kind === "again") {
        for (const [id, why] of handled) if (why === "skip") handled.delete(id);
        skipped = 0;
      } else if (send || cards.has(item)) {
        const step = kind === "undo" ? -1 : 1;
        if (step > 0 && handled.get(item) === "label") continue;
        if ((was ?? kind) === "label") done += step;
        else skipped += step;
        if (step > 0) handled.set(item, kind);
        else handled.delete(item);
      }
    }
    return { done, skipped, total: saved.total, card: cards.get(saved.next.find((id) => !handled.has(id))) };
  }

  function remember(action) {
    if (action.kind === "again") undoable.length = 0;
    else if (action.kind === "undo") undoable.pop();
    else undoable.push({ action, card: cards.get(action.item) });
  }

  function act(fields) {
    session.refusal = null;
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
    const actions = box.all().slice(0, MAX_BATCH)
      .filter((action, place) => (size += JSON.stringify(action).length) < MAX_BATCH_CHARACTERS || place === 0);
    const slow = setTimeout(() => {
      session.late = true;
      changed();
    }, LATE_MS);
    try {
      const timeout = new Promise((_, reject) => setTimeout(reject, TIMEOUT_MS, new TypeError()));
      const reply = await Promise.race([send({ actions, have: saved?.next ?? [] }), timeout]);
      accept(reply);
      actions.forEach(box.remove);
      const [refusal] = Object.values(reply.refused);
      Object.assign(session, { late: false, problem: null, refusal: refusal ?? session.refusal });
      if (box.all().length) retry = setTimeout(flush);
    } catch (error) {
      // A plain Error is the workspace's message, except "Cannot send", which is Jupyter's.
      const explained = error.name === "Error" && !error.message.startsWith("Cannot send");
      Object.assign(session, { late: true, problem: explained ? error.message : null });
      retry = setTimeout(flush, RETRY_MS);
    }
    clearTimeout(slow);
    sending = false;
    changed();
  }

  if (data.packet) {
    accept(data.packet);
    box.all().forEach(remember);
    addEventListener("storage", () => {
      box.load();
      changed();
    });
  }
  addEventListener("online", flush);
  addEventListener("beforeunload", (event) => !box.durable && box.all().length && event.preventDefault());
  flush();
  return session;
}

/** Send what earlier panels left unsaved. A notebook that is run again may never reopen them. */
export async function sendUnsaved(call) {
  for (const name of outboxNames().filter((each) => each.startsWith("panel:"))) {
    const box = outbox(name);
    const actions = box.all();
    if (actions.length && await call("rescue", { recipe: actions[0].recipe, actions })) actions.forEach(box.remove);
  }
}
