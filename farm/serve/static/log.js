"use strict";

// Follows a log as it grows. It stays at the end unless the reader has scrolled away. `live.js` has come first.

const MOST_SHOWN = 2_000_000;
const log = document.getElementById("log");

function toEnd() {
  scrollTo(0, document.documentElement.scrollHeight);
}

function show(piece) {
  const wasAtEnd = innerHeight + scrollY >= document.documentElement.scrollHeight - 40;
  const skipped = document.getElementById("skipped");
  if (piece.log !== log.dataset.log || piece.skipped) {
    log.replaceChildren();
    skipped.hidden = !piece.skipped;
  }
  if (piece.text) log.append(piece.text);
  for (let size = log.textContent.length; size > MOST_SHOWN; skipped.hidden = false) {
    size -= log.firstChild.length;
    log.firstChild.remove();
  }
  Object.assign(log.dataset, { log: piece.log, offset: piece.offset });
  if (wasAtEnd) toEnd();
}

async function follow() {
  for (let growing = true; growing; ) {
    await pause(1);
    const query = new URLSearchParams({ log: log.dataset.log, offset: log.dataset.offset });
    const text = document.hidden ? null : await fetchText(`${log.dataset.follow}?${query}`);
    if (text === null) continue;
    const piece = JSON.parse(text);
    show(piece);
    growing = piece.growing;
    if (!document.querySelector("#status .pill").classList.contains(piece.status)) await showOutcome();
  }
}

async function showOutcome() {
  const text = await fetchText(location.pathname);
  if (text !== null) patch(document.getElementById("outcome"), new DOMParser().parseFromString(text, "text/html").getElementById("outcome"));
}

if (log.dataset.follow) {
  toEnd();
  follow();
}
