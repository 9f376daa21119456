// Parts of a page that take a while to work out are fetched after it shows, and again every `data-every` seconds.
import { morphChildren } from "./morph.js";
import { get, repeat } from "./server.js";
import { localiseTimes } from "./times.js";

const USUAL_MS = 4000;
const followed = new WeakSet();

export function followParts(root) {
  for (const part of root.querySelectorAll("[data-part]")) {
    if (!followed.has(part)) follow(part);
    followed.add(part);
  }
}

// One that has failed is tried again at the usual pace.
function follow(part) {
  let due = 0;
  async function turn() {
    if (part.isConnected && Date.now() >= due && (await fill(part))) due = Date.now() + 1000 * (part.dataset.every ?? 0);
    return part.isConnected;
  }
  repeat(turn, USUAL_MS, { atOnce: true });
}

async function fill(part) {
  try {
    const fresh = document.createElement("template");
    fresh.innerHTML = await (await get(part.dataset.part)).text();
    localiseTimes(fresh.content);
    part.querySelector(":scope > :is(.loading, .failure)")?.remove();
    morphChildren(part, fresh.content);
    return true;
  } catch (error) {
    part.querySelector(":scope > :is(.loading, .failure)")?.remove();
    const textContent = `This could not be ${part.children.length ? "refreshed" : "loaded"}: ${error.message}. Trying again.`;
    part.prepend(Object.assign(document.createElement("p"), { className: "note error failure", role: "status", textContent }));
    return false;
  }
}
