// A rater's actions that no workspace is known to hold yet. They outlive the tab, if the browser lets them.
import { h } from "./dom.js";

/** The outboxes in this browser that hold anything. */
export function outboxNames() {
  try {
    return [...new Set(Object.keys(localStorage).flatMap((key) => /^workbench:(.+):\w+$/.exec(key)?.[1] ?? []))];
  } catch {
    return [];
  }
}

/** Each action has a storage key of its own, so that two tabs never overwrite each other's. */
export function outbox(name) {
  const prefix = `workbench:${name}:`;
  const held = new Map();
  const box = { durable: true, all, add, remove, load };

  function stored(use) {
    try {
      use(localStorage);
    } catch {
      box.durable = false;
    }
  }

  /** In the order in which they were made. That is counted, since a clock may be wrong. */
  function all() {
    return [...held.values()].sort((a, b) => a.turn - b.turn);
  }

  function add(fields) {
    const id = [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");
    const action = { id, turn: (all().at(-1)?.turn ?? 0) + 1, ...fields };
    held.set(id, action);
    stored((storage) => storage.setItem(prefix + id, JSON.stringify(action)));
    return action;
  }

  function remove({ id }) {
    held.delete(id);
    stored((storage) => storage.removeItem(prefix + id));
  }

  function load() {
    stored((storage) => {
      for (const key of Object.keys(storage).filter((key) => key.startsWith(prefix))) {
        const id = key.slice(prefix.length);
        if (!held.has(id) && !id.includes(":")) held.set(id, JSON.parse(storage.getItem(key)));
      }
    });
  }

  stored((storage) => {
    storage.setItem("workbench", "");
    storage.removeItem("workbench");
  });
  load();
  return box;
}

/** Download the file that `wb.add_labels` reads. */
export function saveAsFile(task, rater, actions) {
  const file = JSON.stringify({ workbench_packet: 1, task, rater, actions });
  const href = URL.createObjectURL(new Blob([file], { type: "application/json" }));
  h("a", { href, download: `labels-${rater}-${task.slice(0, 6)}.json` }).click();
}

/** One JSON value in "localStorage" or "sessionStorage", which a page can do without. */
export function stored(storage, key) {
  function tried(use) {
    try {
      return use(window[storage]);
    } catch {
      return null;
    }
  }
  return {
    read: () => tried((own) => JSON.parse(own.getItem(key))),
    // If there is no room for the new value, the old one must not be read in its place.
    write: (value) => tried((own) => { own.removeItem(key); own.setItem(key, JSON.stringify(value)); }),
  };
}
