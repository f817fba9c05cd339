// A recording, an image or a deck, as made by `media.file_part`.
import { fill, h } from "./dom.js";

/** Whoever shows a view sets `load`, which gives a named file as `media.content` does. */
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

/** A deck's slides as numbered thumbnails, or one image. Pressing a slide enlarges it. */
export function gallery({ type, src, file }) {
  const box = h(".wb-gallery", h("em.wb-muted", type === "slides" ? "Drawing the slides…" : "Loading…"));
  const say = (words) => fill(box, h("em.wb-muted", words));
  const slide = (url, place) => h("button.wb-slide", {
    "aria-expanded": false,
    onclick({ currentTarget: own, detail: clicks }) {
      own.ariaExpanded = own.ariaExpanded !== "true";
      own.scrollIntoView({ block: "nearest" });
      // After a click, Enter and Space belong to the panel again.
      if (clicks) own.closest("[tabindex]")?.focus({ preventScroll: true });
    },
  }, h("img", { src: url, alt: `Slide ${place + 1}` }), h("span.wb-small.wb-muted", { "aria-hidden": true }, place + 1));
  const show = (urls) => fill(box, type === "slides" ? urls.split(" ").map(slide) : h("img", { src: urls, alt: "The image" }));
  if (src) show(src);
  else media.load(file).then((urls) => (urls ? show(urls) : say("This could not be put in the page.")), (error) => say(error.message));
  return box;
}

/** Play or pause the last recording within an element: the reply's, if it has one. */
export function listen(element) {
  const audio = [...element.querySelectorAll("audio.wb-audio")].at(-1);
  if (audio?.paused) audio.play().catch(() => {});
  else audio?.pause();
}
