// A recording, as made by `media.file_part`.
import { h } from "./dom.js";

/** Whoever shows a view sets `load`, which gives a named file as a data URL. */
export const media = { load: async () => null };

export function player({ src, file }) {
  const audio = h("audio.wb-audio", { controls: true, src });
  const say = (words) => audio.replaceWith(h("em.wb-muted", words));
  audio.addEventListener("error", () => say("This recording can't be played here."));
  // Two at once can't be told apart.
  audio.addEventListener("play", () =>
    audio.getRootNode().querySelectorAll("audio.wb-audio").forEach((other) => other !== audio && other.pause()));
  if (!src) {
    media.load(file).then(
      (url) => (url ? (audio.src = url) : say("This page had no room for the recording.")),
      (error) => say(error.message));
  }
  return audio;
}

/** Play or pause the last recording within an element: the reply's, if it has one. */
export function listen(element) {
  const audio = [...element.querySelectorAll("audio.wb-audio")].at(-1);
  if (audio?.paused) audio.play().catch(() => {});
  else audio?.pause();
}
