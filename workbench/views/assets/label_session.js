// A rater's session in the browser: the workspace's latest reply, plus the actions not yet saved.
import { outbox, outboxNames, stored } from "./outbox.js";

const MAX_BATCH = 20;
const MAX_BATCH_CHARACTERS = 200_000;
const LATE_MS = 2500;
const RETRY_MS = 3000;
const TIMEOUT_MS = 30_000;
const MAX_UNDO = 20;

/**
 * `send` reaches `Session.sync`, and `whyLate` names what holds it up. A packet has neither: all its
 * actions stay in the outbox.
 */
export function openSession(data, { send, whyLate }, changed) {
  const route = data.packet ? "packet" : data.recipe ? "panel" : "link";
  const name = `${route}:${data.queue}:${data.rater}`;
  const box = outbox(name);
  // What a link's tab holds outlasts a reload.
  const tab = route === "link" ? stored("sessionStorage", `${name}:${data.edition}`) : null;
  const before = tab?.read();
  const cards = new Map(before?.cards);
  const undoable = before?.undoable ?? [];
  const otherTabs = route === "link" ? new BroadcastChannel(name) : null;
  const session = { name, box, problem: null, refusal: null, replaced: false, progress, act, undo, canUndo, flush, heldCards };
  let saved = null;
  let sending = false;
  let isWanted = false; // Another sync was asked for during this one.
  let retry;

  function accept(reply) {
    saved = reply;
    for (const card of reply.cards) cards.set(card.id, card);
    if (!send) return;
    const wanted = new Set(heldCards());
    for (const card of cards.values()) if (!wanted.has(card)) cards.delete(card.id);
    keepInTab();
  }

  function keepInTab() {
    tab?.write({ cards: [...cards], undoable });
  }

  /** The cards that may yet be shown, the soonest first. */
  function heldCards() {
    const ids = [...saved?.next ?? [], ...saved?.later ?? [], ...[...box.all(), ...undoable].map((action) => action.item)];
    return [...new Set(ids)].flatMap((id) => cards.get(id) ?? []);
  }

  /** The counts, the `open` items' ids and the next `card`, or null until the workspace has replied once. */
  function progress() {
    if (!saved) return null;
    let { done, skipped } = saved;
    const order = [...saved.later, ...saved.next];
    const handled = new Map(saved.later.map((id) => [id, "skip"]));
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
        if (!order.includes(item)) order.unshift(item);
      }
    }
    const open = order.filter((id) => !handled.has(id));
    return { done, skipped, total: saved.total, open, card: cards.get(open[0]) };
  }

  function remember(action) {
    if (action.kind === "again") undoable.length = 0;
    else if (action.kind === "undo") undoable.pop();
    else undoable.push(action);
    if (send) undoable.splice(0, undoable.length - MAX_UNDO);
    keepInTab();
  }

  function act(fields) {
    Object.assign(session, { refusal: null, replaced: false });
    remember(box.add({ ...fields, recipe: data.recipe }));
    flush();
  }

  function canUndo() {
    return Boolean(saved) && cards.has(undoable.at(-1)?.item);
  }

  /** Returns the card to show again, and the answers that were given on it. */
  function undo() {
    const action = undoable.at(-1);
    act({ kind: "undo", of: action.id, item: action.item, was: action.kind });
    return { card: cards.get(action.item), answers: action.answers };
  }

  async function flush() {
    isWanted = sending;
    if (!send || sending) return;
    clearTimeout(retry);
    sending = true;
    let size = 0;
    const actions = box.all().slice(0, MAX_BATCH)
      .filter((action, place) => (size += JSON.stringify(action).length) < MAX_BATCH_CHARACTERS || place === 0);
    const stop = new AbortController();
    const timers = [
      setTimeout(() => stop.abort(), TIMEOUT_MS),
      setTimeout(async () => {
        const problem = await whyLate();
        if (stop.signal.aborted || session.problem === "gone") return;
        session.problem = problem;
        changed();
      }, LATE_MS),
    ];
    try {
      const timeout = new Promise((_, reject) => stop.signal.addEventListener("abort", () => reject(stop.signal.reason)));
      const reply = await Promise.race([send({ actions, have: [...cards.keys()] }, stop.signal), timeout]);
      actions.forEach(box.remove);
      accept(reply);
      if (actions.length) otherTabs?.postMessage("");
      const [refusal] = Object.values(reply.refused);
      Object.assign(session, { problem: null, refusal: refusal ?? session.refusal, replaced: reply.replaced || session.replaced });
      const lacksCards = [...reply.next, ...reply.later].some((id) => !cards.has(id));
      if (box.all().length || lacksCards || isWanted) retry = setTimeout(flush);
    } catch (error) {
      // A problem is the key of its words, or an error in the workspace's own.
      session.problem = stop.signal.aborted ? session.problem : error.problem ?? error;
      retry = setTimeout(flush, RETRY_MS);
    }
    timers.forEach(clearTimeout);
    stop.abort();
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
  if (otherTabs) {
    otherTabs.onmessage = flush;
    addEventListener("online", flush);
    document.addEventListener("visibilitychange", () => document.hidden || flush());
  }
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
