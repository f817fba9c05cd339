// The results panel.
import { fill, h } from "./dom.js";
import { explorer } from "./explorer.js";
import { summary } from "./summary.js";

export function mount(root, data, call) {
  fill(root,
    h("details.wb-overview", { open: data.summary.length <= 8 || data.notes.length > 0 },
      h("summary", h("h2", data.title), " ", h("span.wb-muted", data.headline)),
      summary(data)),
    explorer(root, data, call));
}
