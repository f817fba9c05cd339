// Labelling, one item at a time: in a notebook panel, behind a rater's link, and in an offline packet.
import { answerSheet } from "./answers.js";
import { openDesk, rescue } from "./desk.js";
import { fill, h, keys, text } from "./dom.js";
import { listen } from "./media.js";
import { count, hints, notice } from "./parts.js";
import { conversation, expected, isConversation, output } from "./transcript.js";

const answersOf = (number) => `${count(number)} ${number === 1 ? "answer" : "answers"}`;
const button = (selector, onclick, words, key) =>
  h(`button${selector}`, { type: "button", onclick }, words, key && h("kbd", { "aria-hidden": true }, key));

/** For a key that would run through many items if it were held down. */
const once = (action) => (event) => event.repeat || action();

async function post(body) {
  const response = await fetch(location.pathname, { method: "POST", body: JSON.stringify(body) });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

export function mount(root, data, call) {
  const send = data.packet ? null : call ? (body) => call("sync", body) : post;
  const desk = openDesk(data, send, refresh);
  let sheet = null; // The card on show, with the answers so far.
  const drafts = new Map(); // By item, the answers that were on it when it was last left.
  let ending = null;
  let handedBack = 0;

  const tally = h("span.wb-number.wb-tally");
  const meter = h("progress.wb-meter", { "aria-label": "Progress" });
  const status = h("span.wb-badge.wb-status", { role: "status" });
  const messages = h(".wb-messages.wb-stack");
  const stage = h(".wb-stage");
  const undoButton = button("", undo, "Undo", "U");
  const skipButton = button("", skip, "Skip", "S");
  const saveButton = button(".wb-primary.wb-save", save, "Save and next", "Enter");
  const listenButton = button(".wb-listen", () => listen(stage), "Listen", "L");
  const controls = h(".wb-controls", undoButton, skipButton, listenButton, saveButton);
  root.classList.add("wb-labelling");
  root.append(
    h(".wb-bar",
      h(".wb-grow.wb-heading", h("h2.wb-clip", data.title ?? "Label"), h("span.wb-muted.wb-clip", data.rater)),
      !data.blind && h("span.wb-badge.wb-warn", "Not blind"),
      data.packet && button(".wb-hand-back", handBack, "Hand back"),
      h(".wb-row.wb-standing", meter, tally, status)),
    messages, stage, controls,
    h(".wb-foot", hints({ "↑ ↓": "question", R: "reason", Esc: "leave the reason" }), data.note));

  const answering = [..."pfn0123456789"].map((key) => [key, () => sheet?.press(key)]);
  keys(root, {
    ...Object.fromEntries(answering),
    Enter: save, "Mod+Enter": save, s: once(skip), u: once(undo), l: () => listen(stage),
    r: () => sheet?.explain(), ArrowDown: () => sheet?.move(1), ArrowUp: () => sheet?.move(-1),
    Escape: rest,
  });
  if (call) rescue(call).catch((error) => refresh((desk.refusal = error.message)));
  else rest();
  refresh();

  function rest() {
    root.focus({ preventScroll: true });
  }

  function save() {
    if (sheet?.complete()) leave({ kind: "label", answers: sheet.answers() });
    else sheet?.point();
  }

  function skip() {
    if (sheet) leave({ kind: "skip" });
  }

  function leave(fields) {
    desk.act({ item: sheet.card.id, ...fields });
    turnTo(null);
  }

  function undo() {
    if (desk.canUndo()) turnTo(desk.undo());
  }

  function again() {
    desk.act({ kind: "again" });
    turnTo(null);
  }

  function turnTo(back) {
    if (sheet) drafts.set(sheet.card.id, sheet.answers());
    show(back?.card ?? desk.standing().card, back?.answers);
    refresh();
    rest();
    if (root.getBoundingClientRect().top < 0) root.scrollIntoView();
  }

  function show(card, answers) {
    sheet = card ? answerSheet(card, answers ?? drafts.get(card.id), data.longestReason, { save, rest }) : null;
    ending = null;
    if (!sheet) return;
    const item = h(".wb-item.wb-stack", { "data-item": card.id }, shown(card));
    fill(stage, item, sheet.element);
    // After a long conversation, the reply must still be in view.
    const reply = item.querySelector(".wb-output");
    if (reply) item.scrollTop = Math.min(reply.offsetTop, reply.offsetTop + reply.offsetHeight - item.clientHeight);
  }

  function handBack() {
    desk.box.load();
    const actions = desk.box.all();
    const file = JSON.stringify({ workbench_packet: 1, task: data.queue, rater: data.rater, actions });
    const href = URL.createObjectURL(new Blob([file], { type: "application/json" }));
    h("a", { href, download: `labels-${data.rater}-${data.queue.slice(0, 6)}.json` }).click();
    handedBack = actions.length;
    refresh();
  }

  function refresh() {
    const now = desk.standing();
    const waiting = desk.box.all().length;
    if (!sheet && now?.card) show(now.card);
    if (!sheet) {
      // Drawn only when it changes, so that a retry never takes a button from under a finger.
      const screen = end(now, waiting);
      if (screen.textContent !== ending) fill(stage, screen);
      ending = screen.textContent;
    }
    fill(tally, now && `${count(now.done)} of ${count(now.total)} done`);
    Object.assign(meter, { max: now?.total || 1, value: now?.done ?? 0 });
    const [words, tone] = safety(now, waiting);
    fill(status, words).className = `wb-badge wb-status ${tone}`;
    status.hidden = !words;
    const notices = h("", warnings(waiting));
    if (notices.textContent !== messages.textContent) fill(messages, [...notices.children]);
    undoButton.disabled = !desk.canUndo();
    listenButton.hidden = !stage.querySelector("audio");
    skipButton.hidden = saveButton.hidden = !sheet;
  }

  function safety(now, waiting) {
    if (!send) return !waiting ? ["", ""] : desk.box.durable ? ["✓ Kept on this device", "wb-pass"] : ["Not kept", "wb-warn"];
    if (waiting) return desk.late ? [`${count(waiting)} not saved`, "wb-warn"] : ["Saving…", ""];
    return [now?.done ? "✓ Saved" : "", "wb-pass"];
  }

  function warnings(waiting) {
    const found = [desk.refusal && notice(`An answer was not saved. ${desk.refusal}`, "fail")];
    if (!send && !desk.box.durable) {
      found.push(notice('This browser can\'t keep your progress. Press "Hand back" before you close it.'));
    }
    if (handedBack && handedBack === waiting) {
      found.push(notice("A file with your answers is in your Downloads. Send it to the person who gave you this work.", "pass"));
    }
    if (send && desk.late && (waiting || desk.problem)) {
      const cause = desk.problem ?? (call ? "The notebook is busy or has stopped." : "There is no connection.");
      const kept = desk.box.durable ? "kept on this device" : "kept while this page stays open";
      const cure = call ? "when it is free, or when you next open a labelling panel" : "when the link works again";
      const fate = waiting ? ` Your answers are ${kept}, and will be saved ${cure}.` : "";
      found.push(notice([cause + fate, !call && waiting > 0 && h("", button("", handBack, "Save them as a file instead"))]));
    }
    return found.filter(Boolean);
  }

  function end(now, waiting) {
    const screen = (title, words, ...buttons) =>
      h(".wb-ending.wb-stack", h("h1", title), h("p.wb-muted", words), buttons);
    const giveBack = !send && waiting > 0 && button(".wb-primary", handBack, "Hand back my answers");
    if (!now || now.done + now.skipped < now.total) {
      if (!desk.late) return h(".wb-empty", "Loading…");
      return screen("Waiting…", call ? "Items appear when the notebook is running and free." : "Items appear when the link works again.");
    }
    if (now.done < now.total) {
      const left = now.total - now.done;
      return screen("Nearly done", `You skipped ${count(left)} ${left === 1 ? "item" : "items"}.`,
        button(giveBack ? "" : ".wb-primary", again, "Show the skipped items"), giveBack);
    }
    if (giveBack && handedBack === waiting) {
      return screen("Thank you!", "Your work is done once you have sent the file.", button("", handBack, "Save the file again"));
    }
    if (giveBack) return screen("One last step", "Save the file with your answers, and send it to the person who gave you this work.", giveBack);
    if (waiting) return screen("Not saved yet", `${answersOf(waiting)} still to save. Please keep this page open.`);
    return screen("All done", now.total ? "Every answer is saved. Thank you!" : "There is nothing here to label.");
  }
}

function shown({ view, html, text: words, problem }) {
  if (html != null) return framed(html);
  if (words != null) return h(".wb-card", text(words));
  return [problem && notice(problem, "fail"), conversation(view), output(view, `The ${isConversation(view) ? "conversation" : "reply"} to judge`), expected(view)];
}

/** The user's own HTML. It may hold a model's words, so it can run no script and reach no address. */
function framed(html) {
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
