// The browser's half of `annotation/server.py`.
import { t } from "./strings.js";

const PING_MS = 2000;
const RETRY_MS = 3000;
const STALL_MS = 90_000; // A deck may take this long to draw.

/** An error with a `problem`, which is the key of its words. */
const failure = (problem) => Object.assign(new Error(problem), { problem });

export async function post(body, signal) {
  let response, reply;
  try {
    // A post to the page's own address would drop the page from the browser's cache.
    response = await fetch("?sync", { method: "POST", body: JSON.stringify(body), signal });
    reply = await response.json();
  } catch {
    throw failure("offline");
  }
  if (!response.ok) throw reply.problem ? failure(reply.problem) : new Error(reply.error);
  return reply;
}

/** Why a request has had no answer yet. */
export const whyLate = () => fetch("?ping", { signal: AbortSignal.timeout?.(PING_MS) })
  .then((response) => (response.ok ? "busy" : "offline"), (error) => (error.name === "TypeError" ? "offline" : "slow"));

/** A file's text, or null if the server can't show it. However long it takes, only silence ends it. */
async function download(address) {
  const stop = new AbortController();
  let timer;
  const heard = () => {
    clearTimeout(timer);
    timer = setTimeout(() => stop.abort(), STALL_MS);
  };
  heard();
  const response = await fetch(address, { signal: stop.signal });
  if (response.status === 422) return null;
  if (!response.ok) throw failure("offline");
  const [reader, pieces] = [response.body.getReader(), []];
  for (let piece; !(piece = await reader.read()).done; heard()) pieces.push(piece.value);
  return new Blob(pieces).text();
}

const filesIn = (value) => (value && typeof value === "object"
  ? (value.file ? [value.file] : Object.values(value).flatMap(filesIn)) : []);

/** The cards' files, each fetched once: those on screen now, and the rest one by one, in the cards' order. */
export function cardFiles() {
  const held = new Map();
  let itemOf = new Map();
  let underWay = 0;

  async function fetched(file) {
    const address = `?${new URLSearchParams({ item: itemOf.get(file), file })}`;
    underWay++;
    let content;
    while (content === undefined) {
      content = await download(address).catch(() => new Promise((resolve) => setTimeout(resolve, RETRY_MS)));
    }
    underWay--;
    setTimeout(fetchAhead);
    return content;
  }

  const start = (file) => held.get(file) ?? held.set(file, fetched(file)).get(file);

  function fetchAhead() {
    const file = [...itemOf.keys()].find((each) => !held.has(each));
    if (file && !underWay) start(file);
  }

  return {
    load: async (file) => (await start(file)) ?? Promise.reject(new Error(t("unshown"))),
    /** Fetch these cards' files, and let go of any others. */
    keep(cards) {
      itemOf = new Map(cards.flatMap((card) => filesIn(card.view).map((file) => [file, card.id])));
      for (const file of held.keys()) if (!itemOf.has(file)) held.delete(file);
      queueMicrotask(fetchAhead); // After the card on screen has asked for its own.
    },
  };
}
