"use strict";
// Zoom and search for the stand-alone flame graph that src/format/svg.c draws.

(() => {
  const MARGIN = 10;
  const SPAN = 1200 - 2 * MARGIN;
  const LETTER = 7.3;
  const SLACK = 1e-11; // the shares are rounded

  /** @param {string} id */
  const part = (id) => /** @type {Element} */ (document.getElementById(id));

  const boxes = [...part("boxes").children].map((group) => {
    const [title, rect, text] = group.children;
    const [start, share, depth] = (group.getAttribute("data-at") || "").split(" ").map(Number);
    const about = title.textContent || "";
    return { group, rect, text, start, share, depth, about, name: about.replace(/ \([^(]*\)$/, "") };
  });
  let searched = "";

  /** @param {typeof boxes[0]} focus */
  function zoom(focus) {
    for (const box of boxes) {
      const below = box.depth < focus.depth;
      const [outer, inner] = below ? [box, focus] : [focus, box];
      const shown =
        inner.start > outer.start - SLACK && inner.start + inner.share < outer.start + outer.share + SLACK;
      box.group.setAttribute("display", shown ? "inline" : "none");
      if (!shown) continue;
      const x = MARGIN + (below ? 0 : ((box.start - focus.start) / focus.share) * SPAN);
      const width = below ? SPAN : (box.share / focus.share) * SPAN;
      const letters = Math.floor((width - 6) / LETTER);
      box.group.classList.toggle("below", below);
      box.rect.setAttribute("x", String(x));
      box.rect.setAttribute("width", String(width));
      box.text.setAttribute("x", String(x + 3));
      box.text.textContent =
        letters < 3 ? "" : box.name.length > letters ? `${box.name.slice(0, letters - 1)}…` : box.name;
    }
    part("reset").textContent = focus.depth ? "Reset zoom" : "";
  }

  /** @param {string} text */
  function patternFrom(text) {
    const flags = /[A-Z]/.test(text) ? "" : "i";
    try {
      return new RegExp(text, flags);
    } catch (mistake) {
      return new RegExp(text.replace(/[^\w\s]/g, "\\$&"), flags);
    }
  }

  /** @param {string} text */
  function search(text) {
    const pattern = patternFrom(text);
    const found = boxes.filter((box) =>
      box.group.classList.toggle("match", text !== "" && box.depth > 0 && pattern.test(box.name)),
    );
    let covered = 0;
    let until = 0;
    // A match that stands on another adds nothing.
    for (const { start, share } of found.sort((a, b) => a.start - b.start)) {
      covered += Math.max(start + share - Math.max(start, until), 0);
      until = Math.max(until, start + share);
    }
    const bound = part("boxes").hasAttribute("data-partial") ? "at least " : "";
    part("matched").textContent = text && `matched: ${bound}${(100 * covered).toFixed(2)}%`;
    searched = text;
  }

  function ask() {
    const text = prompt("Search for a regular expression", searched);
    if (text !== null) search(text);
  }

  for (const box of boxes) {
    box.group.addEventListener("click", () => zoom(box));
    box.group.addEventListener("mouseenter", () => (part("status").textContent = box.about));
  }
  part("search").textContent = "Search ( / )";
  part("search").addEventListener("click", ask);
  part("reset").addEventListener("click", () => zoom(boxes[0]));
  addEventListener("keydown", (event) => {
    if (event.key === "/") {
      event.preventDefault();
      ask();
    } else if (event.key === "Escape") {
      search("");
      zoom(boxes[0]);
    }
  });
})();
