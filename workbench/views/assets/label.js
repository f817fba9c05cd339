// Labelling, one item at a time: in a notebook panel, behind a rater's link, and in an offline packet.
import { answerForm } from "./answer_form.js";
import { openSession, sendUnsaved } from "./label_session.js";
import { fill, h, keys, oneGesture, text } from "./dom.js";
import { languageButtons } from "./languages.js";
import { cardFiles, post, whyLate } from "./link.js";
import { listen, media } from "./media.js";
import { noteForm } from "./note_form.js";
import { saveAsFile, stored } from "./outbox.js";
import { hints, notice } from "./parts.js";
import { t } from "./strings.js";
import { conversation, expected, isConversation, output } from "./transcript.js";

const button = (selector, onclick, words, key) =>
  h(`button${selector}`, { type: "button", onclick }, words, key && h("kbd", { "aria-hidden": true }, key));

const labelKeys = () => ({ "↑ ↓": t("keyQuestion"), R: t("keyReason"), Esc: t("keyLeaveReason") });
const noteKeys = () => ({ Enter: t("keySaveNote"), "Shift Enter": t("keyNewLine"), Esc: t("keyLeaveNote"), R: t("keyWrite") });

export function mount(root, data, call, hear) {
  const [isPacket, isLink] = [Boolean(data.packet), !data.packet && !call];
  const route = call ? { send: (body) => call("sync", body), whyLate: () => "noKernel" } : isLink ? { send: post, whyLate } : {};
  const session = openSession(data, route, refresh);
  const files = isLink ? cardFiles() : null;
  if (files) media.load = files.load;
  const languages = call ? null : languageButtons(draw);
  const once = oneGesture(root);
  const { takesNotes } = data;
  let form = null; // The card on show, with the answers so far.
  const tab = call ? null : stored("sessionStorage", `${session.name}:drafts`);
  const drafts = new Map(tab?.read()); // By item, the answers that are on it and not saved.
  let ending = null;
  let handedBack = 0;
  let movedOn = false;

  const tally = h("span.wb-number.wb-tally");
  const meter = h("progress.wb-meter");
  const status = h("span.wb-badge.wb-status", { role: "status" });
  const messages = h(".wb-messages.wb-stack");
  const stage = h(".wb-stage", { oninput: keepDraft, onclick: keepDraft });
  let buttons;
  root.classList.add("wb-labelling");

  const answering = [..."pfn0123456789-"].map((key) => [key, (event) => event.repeat || (form?.press(key), keepDraft())]);
  keys(root, {
    ...Object.fromEntries(answering),
    Enter: (event) => (form?.enter ?? once(save))(event), "Mod+Enter": once(save),
    s: once(skip), u: once(undo), l: () => listen(stage),
    r: () => form?.focusReason(), ArrowDown: () => form?.move(1), ArrowUp: () => form?.move(-1),
    Escape: focusPanel,
  });
  draw();
  hear?.("changed", session.flush);
  if (call) {
    sendUnsaved(call).catch((error) => {
      session.refusal = error.message;
      refresh();
    });
  }
  return { focus: () => { focusPanel(); form?.ready?.(); } };

  /** Draw everything, in the present language. */
  function draw() {
    buttons = {
      undo: button("", once(undo), t("undo"), "U"),
      skip: button("", once(skip), t("skip"), "S"),
      listen: button(".wb-listen", () => listen(stage), t("listen"), "L"),
      save: button(".wb-primary.wb-save", once(save), t("save"), "Enter"),
      handBack: button(".wb-hand-back", once(handBack), t("handBack")),
    };
    meter.setAttribute("aria-label", t("progress"));
    fill(root,
      h(".wb-bar",
        h(".wb-grow.wb-heading", h("h2.wb-clip", data.title ?? t("label")), h("span.wb-muted.wb-clip", data.rater)),
        !data.blind && h("span.wb-badge.wb-warn", t("notBlind")),
        languages?.(), isPacket && buttons.handBack,
        h(".wb-row.wb-progress", meter, tally, status)),
      messages, stage, h(".wb-controls", buttons.undo, buttons.skip, buttons.listen, buttons.save),
      h(".wb-foot", hints(takesNotes ? noteKeys() : labelKeys()), data.note));
    if (!call) focusPanel();
    show(form?.card);
    refresh();
  }

  function focusPanel() {
    root.focus({ preventScroll: true });
  }

  function keepDraft() {
    if (form) drafts.set(form.card.id, form.answers());
    tab?.write([...drafts]);
  }

  function save() {
    if (!form?.complete()) return form?.showMissing();
    session.act({ item: form.card.id, kind: "label", answers: form.answers() });
    drafts.delete(form.card.id);
    goTo(null);
  }

  function skip() {
    if (!form) return;
    session.act({ item: form.card.id, kind: "skip" });
    goTo(null);
  }

  function undo() {
    if (!session.canUndo() || session.problem === "gone") return;
    const { card, answers } = session.undo();
    if (answers) drafts.set(card.id, answers);
    goTo(card);
  }

  function showSkipped() {
    session.act({ kind: "again" });
    goTo(null);
  }

  function goTo(card) {
    movedOn = false;
    show(card ?? session.progress().card);
    keepDraft();
    refresh();
    focusPanel();
    form?.ready?.();
    if (root.getBoundingClientRect().top < 0) root.scrollIntoView();
  }

  function show(card) {
    const given = { save: once(save), focusPanel, longestReason: data.longestReason, examples: new Map(data.examples) };
    form = card ? (takesNotes ? noteForm : answerForm)(card, drafts.get(card.id), given) : null;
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
    saveAsFile(data.queue, data.rater, actions);
    handedBack = actions.length;
    refresh();
  }

  function refresh() {
    const now = session.progress();
    const waiting = session.box.all().length;
    files?.keep([...(form ? [form.card] : []), ...session.heldCards()]);
    if (session.problem === "gone") {
      form = null;
    } else if (form && !now.open.includes(form.card.id) && !form.touched()) {
      movedOn = true;
      show(now.card);
    } else if (!form && now?.card) {
      show(now.card);
    }
    if (!form) {
      // Drawn only when it changes, so that a retry never takes a button from under a finger.
      const screen = endScreen(now, waiting);
      if (screen.textContent !== ending) fill(stage, screen);
      ending = screen.textContent;
    }
    fill(tally, now && t("tally", now));
    Object.assign(meter, { max: now?.total || 1, value: now?.done ?? 0 });
    const [words, tone] = saveStatus(now, waiting);
    fill(status, words).className = `wb-badge wb-status ${tone}`;
    status.hidden = !words;
    const notices = h("", warnings(waiting));
    if (notices.textContent !== messages.textContent) fill(messages, [...notices.children]);
    buttons.undo.disabled = !session.canUndo() || session.problem === "gone";
    buttons.handBack.disabled = !session.box.all().some((action) => action.kind === "label");
    buttons.listen.hidden = !stage.querySelector("audio");
    buttons.skip.hidden = buttons.save.hidden = !form;
  }

  function saveStatus(now, waiting) {
    if (isPacket) return !waiting ? ["", ""] : session.box.durable ? [t("kept"), "wb-pass"] : [t("notKept"), "wb-warn"];
    if (waiting) return session.problem ? [t("notSaved", { n: waiting }), "wb-warn"] : [t("saving"), ""];
    return [now?.done ? t("saved") : "", "wb-pass"];
  }

  function warnings(waiting) {
    const { problem, refusal, replaced, box } = session;
    const found = [
      refusal && notice(`${t("refused")} ${refusal}`, "fail"),
      replaced && notice(t("replaced")),
      movedOn && form && notice(t("movedOn"), "info"),
      isPacket && !box.durable && notice(t("cannotKeep")),
      handedBack > 0 && handedBack === waiting && notice(t("fileSaved"), "pass"),
    ];
    if (problem && problem !== "gone" && (waiting || !form || problem.message)) {
      const fate = waiting > 0 && [" ", t(!box.durable ? "keptWhileOpen" : call ? "keptForPanel" : "keptForLink")];
      found.push(notice([problem.message ?? t(problem), fate, isLink && waiting > 0 && h("", button("", once(handBack), t("saveAsFile")))]));
    }
    return found.filter(Boolean);
  }

  function endScreen(now, waiting) {
    const screen = (title, words, ...others) => h(".wb-ending.wb-stack", h("h1", t(title)), h("p.wb-muted", words), others);
    const fileButton = (key, selector = ".wb-primary") => button(selector, once(handBack), t(key));
    const answers = session.box.all().filter((action) => action.kind === "label").length;
    if (session.problem === "gone") {
      return screen("gone", t("askForLink"), waiting > 0 && [answers > 0 && h("p", t("unsent", { n: answers })), fileButton("saveFile")]);
    }
    const canHandBack = isPacket && answers > 0;
    const skippedButton = button(canHandBack ? "" : ".wb-primary", once(showSkipped), t("showSkipped"));
    if (!now || now.done + now.skipped < now.total) {
      return session.problem ? screen("waiting", t("itemsFollow"), now?.skipped > 0 && skippedButton) : h(".wb-empty", t("loading"));
    }
    if (now.done < now.total) {
      return screen("nearlyDone", t("skipped", { n: now.total - now.done }), skippedButton, canHandBack && fileButton("handBackAll"));
    }
    if (canHandBack && handedBack === waiting) return screen("thanks", t("doneOnceSent"), fileButton("saveFileAgain", ""));
    if (canHandBack) return screen("lastStep", t("sendFile"), fileButton("handBackAll"));
    if (waiting) return screen("notSavedYet", t("stillToSave", { n: waiting }));
    return screen("allDone", t(now.total ? "allSaved" : "nothing"));
  }
}

function itemContent({ view, html, text: words, problem }, whole) {
  if (html != null) return sandboxed(html);
  if (words != null) return h(".wb-card", text(words));
  const title = t(`${isConversation(view) ? "conversation" : "reply"}${whole ? "" : "ToJudge"}`);
  return [problem && notice(problem, "fail"), conversation(view, whole ? Infinity : undefined), output(view, title), expected(view)];
}

/** The user's own HTML. It may hold a model's words, so it can run no script and reach no address. */
function sandboxed(html) {
  const policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:";
  const frame = h("iframe.wb-own", {
    title: t("item"),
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
