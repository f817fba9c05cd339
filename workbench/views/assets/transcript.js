// One item, as made by `items.item_view`: the conversation, then the output beside what was expected.
import { h, text } from "./dom.js";
import { gallery, player } from "./media.js";
import { spanTree } from "./spans.js";
import { t, translated } from "./strings.js";

const SPEAKERS = ["user", "assistant", "tool", "feedback"];

const TAGS = ["p", "strong", "em", "code", "pre", "ul", "ol", "li", "table", "thead", "tbody", "tr", "th", "td"];

/** A node made by `formatting.py`. What is not among `TAGS` is a heading. */
function element(node) {
  if (typeof node === "string") return node;
  const made = h(TAGS.includes(node.tag) ? node.tag : "p.wb-formatted-head", { value: node.number }, node.children.map(element));
  return node.tag === "table" ? h(".wb-formatted-table", made) : made;
}

// How each type of part is drawn. A new medium is one line here, and one in `items._parts`.
const PARTS = {
  text: (part) => (part.formatted
    ? h("", h(".wb-formatted", { dir: "auto" }, part.formatted.map(element)), folded(t("asWritten"), text(part.text)))
    : text(part.text)),
  data: (part) => h(".wb-text.wb-mono", part.text),
  audio: player,
  image: gallery,
  slides: gallery,
  note: (part) => h(".wb-note.wb-small", h("span.wb-muted", translated(part.label)), text(part.text)),
  attachment: (part) => h("", h("span.wb-badge", part.text)),
  call: (part) => h(".wb-call.wb-mono",
    h(".wb-call-name", part.name),
    part.args.length > 0 && h("dl", part.args.map(([name, value]) => [h("dt", name), h("dd.wb-text", value)])),
    part.note && h(".wb-call-note.wb-text", part.note)),
};

const parts = (list) => list.map((part) => PARTS[part.type](part));
const folded = (title, content) => h("details.wb-fold", h("summary", title), h(".wb-turns", content));

function turn({ role, parts: said }) {
  if (!SPEAKERS.includes(role)) return folded(t("instructions"), h(".wb-bubble", parts(said)));
  return h(".wb-turn", { "data-role": role },
    h(".wb-label", t(role)),
    h(".wb-bubble", said.length ? parts(said) : h("em.wb-muted", t("empty"))));
}

const isToolStep = ({ role, parts: said }) => role === "tool" || (said.length > 0 && said.every((part) => part.type === "call"));

/**
 * What was said before the output. If that is much more than `latest` turns, the rest are folded
 * away, and so are tools' calls and results. The user's first and last messages never are.
 */
export function conversation({ turns }, latest = 6) {
  const asked = turns.filter((each) => each.role === "user");
  const isShown = (each, at) => turns.length <= latest + 1 || each === asked[0] || each === asked.at(-1)
    || (at >= turns.length - latest && !isToolStep(each)) || (at === 0 && !SPEAKERS.includes(each.role));
  const groups = [];
  turns.forEach((each, at) => {
    if (isShown(each, at)) groups.push(each);
    else if (Array.isArray(groups.at(-1))) groups.at(-1).push(each);
    else groups.push([each]);
  });
  const fold = (hidden) => h("details.wb-fold.wb-more",
    h("summary", t(hidden.every(isToolStep) ? "toolSteps" : "moreTurns", { n: hidden.length })), h(".wb-turns", hidden.map(turn)));
  return turns.length > 0 && h(".wb-turns.wb-conversation", groups.map((each) => (Array.isArray(each) ? fold(each) : turn(each))));
}

export const isConversation = ({ output: turns }) => Boolean(turns) && "number" in turns[0];

/** A whole conversation. `beside(number)` gives what follows a turn's number. */
export const wholeConversation = ({ output: turns }, title, beside = () => null) =>
  h("section.wb-card.wb-output", h("h3", title), h(".wb-turns", turns.map((each) => [
    each.number && h(".wb-row.wb-turn-head", { "data-turn": each.number }, h("span.wb-label", t("turn", { n: each.number })), beside(each.number)),
    turn(each)])));

const step = ({ title, parts: said, turns, open }) =>
  h("details.wb-fold.wb-step", { open }, h("summary", title),
    h(".wb-turns.wb-scroll", turns ? turns.map(turn) : said.length ? parts(said) : h("em.wb-muted", t("empty"))));

/** What the agent did inside, folded away unless it failed. */
export const inside = ({ spans }) => spanTree(spans && { ...spans, title: spans.title.replace(/^[^:]*/, translated) }, turn);

/** What the agent added, with its steps. A pair's two replies stand side by side. */
export function output({ output: turns, pair, steps = [], spans }, title = "Output") {
  if (!turns) return null;
  if (pair) return h(".wb-stack.wb-two-replies", h(".wb-columns", pair.map((side) => output(side, translated(side.title)))), steps.map(step));
  const card = isConversation({ output: turns }) ? wholeConversation({ output: turns }, title) : reply(turns, title);
  card.append(...steps.map(step), inside({ spans }) ?? "");
  return card;
}

function reply(turns, title) {
  const only = turns.length === 1 && turns[0].parts;
  return h("section.wb-card.wb-output", h("h3", title),
    only ? (only.length ? parts(only) : h("em.wb-muted", t("emptyReply"))) : h(".wb-turns", turns.map(turn)));
}

/** The reference answer, calls, criteria and key points. */
export function expected({ expected: wanted }) {
  return wanted.length > 0 && h("section.wb-card.wb-expected",
    wanted.map((each) => [h("h3", translated(each.title)), parts(each.parts)]));
}

export const transcript = (item) =>
  h(".wb-stack.wb-transcript", conversation(item), h(".wb-columns", output(item), expected(item)));
