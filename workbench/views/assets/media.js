// A recording, an image or a deck, as made by `media.file_part`.
import { fill, h } from "./dom.js";
import { t } from "./strings.js";

/** Whoever shows a view sets `load`, which gives a named file as `media.content` does. */
export const media = { load: async () => null };

export function player({ src, file }) {
  const audio = h("audio.wb-audio", { controls: true, src });
  const box = h(".wb-player", audio);
  const say = (words) => fill(box, h("em.wb-muted", words));
  audio.addEventListener("error", () => say(t("unplayable")));
  // Two at once can't be told apart.
  audio.addEventListener("play", () =>
    audio.getRootNode().querySelectorAll("audio.wb-audio").forEach((other) => other !== audio && other.pause()));
  if (!src) {
    const loading = box.appendChild(h("em.wb-muted.wb-small", t("loadingSound")));
    media.load(file).then((url) => (url ? (audio.src = url, loading.remove()) : say(t("noRoom"))), (error) => say(error.message));
  }
  return box;
}

/** A picture that a press enlarges. Where the screen is narrow it then scrolls sideways, from the place pressed. */
export function picture(src, alt, number) {
  const hint = h("span.wb-enlarge", t("enlarge"));
  const own = h("button.wb-slide", {
    type: "button", "aria-expanded": false,
    onclick({ detail: clicks, clientX }) {
      if (clicks > 1) return; // People double-tap to zoom.
      const { left, width } = own.getBoundingClientRect();
      const isLarge = frame.classList.toggle("wb-large");
      own.setAttribute("aria-expanded", isLarge);
      fill(hint, t(isLarge ? "shrink" : "enlarge"));
      frame.scrollIntoView({ block: "nearest" });
      if (!clicks) return;
      frame.scrollLeft = (clientX - left) / width * frame.scrollWidth - frame.clientWidth / 2;
      // After a click, Enter and Space belong to the panel again.
      own.closest("[tabindex]")?.focus({ preventScroll: true });
    },
  }, h("img", { src, alt }), h("span.wb-caption.wb-small.wb-muted", { "aria-hidden": true }, number, hint));
  const frame = h(".wb-picture", own);
  return frame;
}

/** A deck's slides as numbered thumbnails, or one image. */
export function gallery({ type, src, file }) {
  const box = h(".wb-gallery", { "data-type": type });
  const say = (words) => fill(box, h("em.wb-muted", words));
  const slide = (url, place) => picture(url, t("slide", { n: place + 1 }), place + 1);
  const show = (urls) => fill(box, type === "slides" ? urls.split(" ").map(slide) : picture(urls, t("image")));
  if (src) return show(src);
  media.load(file).then((urls) => (urls ? show(urls) : say(t("noRoom"))), (error) => say(error.message));
  return say(t(type === "slides" ? "drawing" : "loading"));
}

/** Play or pause the last recording within an element: the reply's, if it has one. */
export function listen(element) {
  const audio = [...element.querySelectorAll("audio.wb-audio")].at(-1);
  if (audio?.paused) audio.play().catch(() => {});
  else audio?.pause();
}
