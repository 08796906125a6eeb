"use strict";

// A page that is still changing fetches itself again, and takes on only the differences. So what the reader has
// opened, chosen or scrolled to stays as it is.

const READERS_OWN = new Set(["open", "checked"]);

function isAlike(old, fresh) {
  return old.nodeName === fresh.nodeName && old.id === fresh.id;
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    let match = next;
    if (child.id) while (match && !isAlike(match, child)) match = match.nextSibling;
    if (!match || !isAlike(match, child)) {
      old.insertBefore(child, next);
      continue;
    }
    while (next !== match) next = removeAndStep(next);
    next = match.nextSibling;
    patch(match, child);
  }
  while (next) next = removeAndStep(next);
}

function removeAndStep(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function pause(seconds) {
  return new Promise((resolve) => setTimeout(resolve, seconds * 1000));
}

// The answer's text, or null after saying on the page that it is out of date.
async function fetchText(url) {
  const text = await fetch(new URL(url, location.origin)).then((answer) => (answer.ok ? answer.text() : null)).catch(() => null);
  document.getElementById("stale").hidden = text !== null;
  return text;
}

async function keepFresh() {
  let page = document;
  for (let every; (every = page.querySelector("meta[name=refresh-every]")); ) {
    await pause(Number(every.content));
    const text = document.hidden ? null : await fetchText(location.pathname + location.search);
    if (text === null) continue;
    page = new DOMParser().parseFromString(text, "text/html");
    document.dispatchEvent(new CustomEvent("refreshing", { detail: page }));
    document.title = page.title;
    for (const part of ["main", "#cells", "#sections"]) {
      if (document.querySelector(part)) patch(document.querySelector(part), page.querySelector(part));
    }
    document.dispatchEvent(new Event("refreshed"));
  }
}

keepFresh();
