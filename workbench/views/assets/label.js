// Labelling, one item at a time: in a notebook panel, behind a rater's link, and in an offline packet.
import { answerForm } from "./answer_form.js";
import { openSession, sendUnsaved } from "./label_session.js";
import { fill, h, keys, text } from "./dom.js";
import { listen } from "./media.js";
import { noteForm } from "./note_form.js";
import { count, hints, notice } from "./parts.js";
import { conversation, expected, isConversation, output } from "./transcript.js";

const answersOf = (number) => `${count(number)} ${number === 1 ? "answer" : "answers"}`;
const button = (selector, onclick, words, key) =>
  h(`button${selector}`, { type: "button", onclick }, words, key && h("kbd", { "aria-hidden": true }, key));

/** For a key that would run through many items if it were held down. */
const once = (action) => (event) => event.repeat || action();

/** For a button whose second click would land on an item that nobody has seen. */
const single = (action) => (event) => event.detail > 1 || action();

const LABEL_KEYS = { "↑ ↓": "question", R: "reason", Esc: "leave the reason" };
const NOTE_KEYS = { Enter: "save the note; twice if empty: fine", "Shift Enter": "another fault", Esc: "leave it, for U and S", R: "write" };

async function post(body) {
  const response = await fetch(location.pathname, { method: "POST", body: JSON.stringify(body) });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

export function mount(root, data, call) {
  const send = data.packet ? null : call ? (body) => call("sync", body) : post;
  const session = openSession(data, send, refresh);
  const { takesNotes } = data;
  let form = null; // The card on show, with the answers so far.
  const drafts = new Map(); // By item, the answers that were on it when it was last left.
  let ending = null;
  let handedBack = 0;

  const tally = h("span.wb-number.wb-tally");
  const meter = h("progress.wb-meter", { "aria-label": "Progress" });
  const status = h("span.wb-badge.wb-status", { role: "status" });
  const messages = h(".wb-messages.wb-stack");
  const stage = h(".wb-stage");
  const undoButton = button("", takesNotes ? single(undo) : undo, "Undo", "U");
  const skipButton = button("", takesNotes ? single(skip) : skip, "Skip", "S");
  const saveButton = button(".wb-primary.wb-save", save, "Save and next", "Enter");
  const listenButton = button(".wb-listen", () => listen(stage), "Listen", "L");
  const controls = h(".wb-controls", undoButton, skipButton, listenButton, saveButton);
  root.classList.add("wb-labelling");
  root.append(
    h(".wb-bar",
      h(".wb-grow.wb-heading", h("h2.wb-clip", data.title ?? "Label"), h("span.wb-muted.wb-clip", data.rater)),
      !data.blind && h("span.wb-badge.wb-warn", "Not blind"),
      data.packet && button(".wb-hand-back", handBack, "Hand back"),
      h(".wb-row.wb-progress", meter, tally, status)),
    messages, stage, controls,
    h(".wb-foot", hints(takesNotes ? NOTE_KEYS : LABEL_KEYS), data.note));

  const answering = [..."pfn0123456789"].map((key) => [key, () => form?.press(key)]);
  keys(root, {
    ...Object.fromEntries(answering),
    Enter: (event) => form?.enter ? form.enter(event) : save(), "Mod+Enter": save, s: once(skip), u: once(undo), l: () => listen(stage),
    r: () => form?.focusReason(), ArrowDown: () => form?.move(1), ArrowUp: () => form?.move(-1),
    Escape: focusPanel,
  });
  if (call) {
    sendUnsaved(call).catch((error) => {
      session.refusal = error.message;
      refresh();
    });
  } else {
    focusPanel();
  }
  refresh();
  return { focus: () => { focusPanel(); form?.ready?.(); } };

  function focusPanel() {
    root.focus({ preventScroll: true });
  }

  function save() {
    if (form?.complete()) submit({ kind: "label", answers: form.answers() });
    else form?.showMissing();
  }

  function skip() {
    if (form) submit({ kind: "skip" });
  }

  function submit(fields) {
    session.act({ item: form.card.id, ...fields });
    goTo(null);
  }

  function undo() {
    if (session.canUndo()) goTo(session.undo());
  }

  function showSkipped() {
    session.act({ kind: "again" });
    goTo(null);
  }

  function goTo(back) {
    if (form) drafts.set(form.card.id, form.answers());
    show(back?.card ?? session.progress().card, back?.answers);
    refresh();
    focusPanel();
    form?.ready?.();
    if (root.getBoundingClientRect().top < 0) root.scrollIntoView();
  }

  function show(card, answers) {
    form = card ? (takesNotes ? noteForm : answerForm)(card, answers ?? drafts.get(card.id), data.longestReason, { save, focusPanel }) : null;
    ending = null;
    if (!form) return;
    const item = h(".wb-item.wb-stack", { "data-item": card.id }, itemContent(card, takesNotes));
    fill(stage, item, form.element);
    if (root.contains(document.activeElement)) form.ready?.();
    if (takesNotes) return; // A conversation is read from its start.
    // After a long conversation, the reply must still be in view.
    const reply = item.querySelector(".wb-output");
    if (reply) item.scrollTop = Math.min(reply.offsetTop, reply.offsetTop + reply.offsetHeight - item.clientHeight);
  }

  function handBack() {
    session.box.load();
    const actions = session.box.all();
    const file = JSON.stringify({ workbench_packet: 1, task: data.queue, rater: data.rater, actions });
    const href = URL.createObjectURL(new Blob([file], { type: "application/json" }));
    h("a", { href, download: `labels-${data.rater}-${data.queue.slice(0, 6)}.json` }).click();
    handedBack = actions.length;
    refresh();
  }

  function refresh() {
    const now = session.progress();
    const waiting = session.box.all().length;
    if (!form && now?.card) show(now.card);
    if (!form) {
      // Drawn only when it changes, so that a retry never takes a button from under a finger.
      const screen = endScreen(now, waiting);
      if (screen.textContent !== ending) fill(stage, screen);
      ending = screen.textContent;
    }
    fill(tally, now && `${count(now.done)} of ${count(now.total)} done`);
    Object.assign(meter, { max: now?.total || 1, value: now?.done ?? 0 });
    const [words, tone] = saveStatus(now, waiting);
    fill(status, words).className = `wb-badge wb-status ${tone}`;
    status.hidden = !words;
    const notices = h("", warnings(waiting));
    if (notices.textContent !== messages.textContent) fill(messages, [...notices.children]);
    undoButton.disabled = !session.canUndo();
    listenButton.hidden = !stage.querySelector("audio");
    skipButton.hidden = saveButton.hidden = !form;
  }

  function saveStatus(now, waiting) {
    if (!send) return !waiting ? ["", ""] : session.box.durable ? ["✓ Kept on this device", "wb-pass"] : ["Not kept", "wb-warn"];
    if (waiting) return session.late ? [`${count(waiting)} not saved`, "wb-warn"] : ["Saving…", ""];
    return [now?.done ? "✓ Saved" : "", "wb-pass"];
  }

  function warnings(waiting) {
    const found = [session.refusal && notice(`An answer was not saved. ${session.refusal}`, "fail")];
    if (!send && !session.box.durable) {
      found.push(notice('This browser can\'t keep your progress. Press "Hand back" before you close it.'));
    }
    if (handedBack && handedBack === waiting) {
      found.push(notice("A file with your answers is in your Downloads. Send it to the person who gave you this work.", "pass"));
    }
    if (send && session.late && (waiting || session.problem)) {
      const cause = session.problem ?? (call ? "The notebook is busy or has stopped." : "There is no connection.");
      const kept = session.box.durable ? "kept on this device" : "kept while this page stays open";
      const cure = call ? "when it is free, or when you next open a labelling panel" : "when the link works again";
      const fate = waiting ? ` Your answers are ${kept}, and will be saved ${cure}.` : "";
      found.push(notice([cause + fate, !call && waiting > 0 && h("", button("", handBack, "Save them as a file instead"))]));
    }
    return found.filter(Boolean);
  }

  function endScreen(now, waiting) {
    const screen = (title, words, ...buttons) =>
      h(".wb-ending.wb-stack", h("h1", title), h("p.wb-muted", words), buttons);
    const handBackButton = !send && waiting > 0 && button(".wb-primary", handBack, "Hand back my answers");
    if (!now || now.done + now.skipped < now.total) {
      if (!session.late) return h(".wb-empty", "Loading…");
      return screen("Waiting…", call ? "Items appear when the notebook is running and free." : "Items appear when the link works again.");
    }
    if (now.done < now.total) {
      const left = now.total - now.done;
      return screen("Nearly done", `You skipped ${count(left)} ${left === 1 ? "item" : "items"}.`,
        button(handBackButton ? "" : ".wb-primary", showSkipped, "Show the skipped items"), handBackButton);
    }
    if (handBackButton && handedBack === waiting) {
      return screen("Thank you!", "Your work is done once you have sent the file.", button("", handBack, "Save the file again"));
    }
    if (handBackButton) return screen("One last step", "Save the file with your answers, and send it to the person who gave you this work.", handBackButton);
    if (waiting) return screen("Not saved yet", `${answersOf(waiting)} still to save. Please keep this page open.`);
    return screen("All done", now.total ? "Every answer is saved. Thank you!" : "There is nothing here to label.");
  }
}

function itemContent({ view, html, text: words, problem }, whole) {
  if (html != null) return sandboxed(html);
  if (words != null) return h(".wb-card", text(words));
  const title = `The ${isConversation(view) ? "conversation" : "reply"}${whole ? "" : " to judge"}`;
  return [problem && notice(problem, "fail"), conversation(view, whole ? Infinity : undefined), output(view, title), expected(view)];
}

/** The user's own HTML. It may hold a model's words, so it can run no script and reach no address. */
function sandboxed(html) {
  const policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:";
  const frame = h("iframe.wb-own", {
    title: "The item",
    sandbox: "allow-same-origin",
    srcdoc: `<!doctype html><meta http-equiv="Content-Security-Policy" content="${policy}"><base target="_blank">${html}`,
    onload() {
      const { color, font, colorScheme } = getComputedStyle(frame);
      const page = frame.contentDocument.documentElement;
      Object.assign(page.style, { color, font, colorScheme });
      frame.style.height = `${page.offsetHeight + 2}px`;
    },
  });
  return frame;
}
