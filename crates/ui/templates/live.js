// Keeps the page current. It changes only the nodes that differ, so that the focus, the selection
// and the open cards stay as they are.
"use strict";

const PERIOD_MILLISECONDS = 700;

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  let place = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    // A node with an id is only ever the same node, so a button never comes to stand for another.
    const known = child.id ? document.getElementById(child.id) : place?.id ? null : place;
    if (known?.parentNode === old && known.nodeName === child.nodeName) {
      if (known === place) place = place.nextSibling;
      else old.insertBefore(known, place);
      patch(known, child);
    } else {
      old.insertBefore(child, place);
    }
  }
  while (place) {
    const next = place.nextSibling;
    place.remove();
    place = next;
  }
}

async function refresh() {
  if (!document.hidden) {
    try {
      const response = await fetch(location.href);
      if (!response.ok) return;
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      for (const part of [".top", "main"]) {
        patch(document.querySelector(part), fresh.querySelector(part));
      }
      if (!fresh.body.hasAttribute("data-changes")) return;
    } catch {
      // The token must not go to whatever takes this port next, so there is no second try.
      document.getElementById("lost").hidden = false;
      return;
    }
  }
  setTimeout(refresh, PERIOD_MILLISECONDS);
}

if (document.body.hasAttribute("data-changes")) setTimeout(refresh, PERIOD_MILLISECONDS);

document.addEventListener("click", (event) => {
  const anchor = event.target.closest(".box")?.getAttribute("href");
  if (anchor) document.querySelector(anchor).closest("details").open = true;
});
