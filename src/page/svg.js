// Zoom and search for the stand-alone flame graph that src/format/svg.c draws.

(() => {
  const MARGIN = 10;
  const SPAN = 1200 - 2 * MARGIN;
  const LETTER = 7.3;
  const SLACK = 1e-11; // the shares are rounded

  /** @param {string} id */
  const part = (id) => /** @type {Element} */ (document.getElementById(id));

  /** @type {Map<string | null, string | null>} */
  const longNames = new Map();
  const boxes = [...part("boxes").children].map((group) => {
    const [title, rect, text] = group.children;
    const [start, share, depth] = (group.getAttribute("data-at") || "").split(" ").map(Number);
    const about = title.textContent || "";
    const origin = group.getAttribute("data-origin") || "";
    const split = about.lastIndexOf(" (", about.length - origin.length - 2);
    const long = group.getAttribute("data-long");
    if (group.hasAttribute("data-name")) longNames.set(long, group.getAttribute("data-name"));
    const name = longNames.get(long) || about.slice(0, split);
    return { group, rect, text, start, share, depth, name, origin, figures: about.slice(split) };
  });
  const names = [...new Set(boxes.slice(1).map((box) => box.name))];
  let searched = "";
  let zoomed = boxes[0];
  /** @type {typeof boxes} the outermost that match, the widest first */
  let found = [];

  function showPlace() {
    const at = found.indexOf(zoomed);
    const count =
      at < 0 ? `${found.length} frame${found.length > 1 ? "s" : ""}` : `${at + 1} of ${found.length}`;
    for (const [id, text] of Object.entries({ place: count, previous: "‹ Previous", next: "Next ›" }))
      part(id).textContent = found.length ? text : "";
  }

  /** Keeps the heading and the status line in the window. */
  function pinBars() {
    const { top, bottom, width } = document.documentElement.getBoundingClientRect();
    const scale = (SPAN + 2 * MARGIN) / (width || 1);
    part("top").setAttribute("transform", `translate(0 ${Math.max(-top, 0) * scale})`);
    part("bottom").setAttribute("transform", `translate(0 ${Math.min(innerHeight - bottom, 0) * scale})`);
  }

  /** Scrolls a box to the foot of the window, since its callees stand on it.
   * @param {typeof boxes[0]} box */
  function reveal(box) {
    scrollBy(0, box.rect.getBoundingClientRect().bottom - 0.8 * innerHeight);
    pinBars();
  }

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
      box.text.textContent = letters < 3 ? "" : fitName(box.name, letters);
    }
    part("reset").textContent = focus.depth ? "Reset zoom" : "";
    zoomed = focus;
    showPlace();
  }

  function reset() {
    zoom(boxes[0]);
    reveal(boxes[0]);
  }

  /** @param {number} direction 1 or -1 */
  function step(direction) {
    if (!found.length) return;
    const from = Math.max(found.indexOf(zoomed), direction > 0 ? -1 : 0);
    zoom(found[(from + direction + found.length) % found.length]);
    reveal(zoomed);
  }

  /** @param {string} text */
  function search(text) {
    /** @param {typeof boxes[0]} box */
    const isTitled = (box) => Boolean(box.origin) && text === withOrigin(box.name, box.origin);
    const hits = text && !boxes.some(isTitled) ? findNames(names, text) : [];
    const wanted = new Set(names.filter((_, i) => hits[i]));
    const all = boxes.filter((box) =>
      box.group.classList.toggle("match", box.depth > 0 && (wanted.has(box.name) || isTitled(box))),
    );
    let until = 0;
    found = [];
    // A match that stands on another adds nothing.
    for (const box of all.sort((a, b) => a.start - b.start || a.depth - b.depth)) {
      if (box.start + box.share / 2 < until) continue;
      found.push(box);
      until = box.start + box.share;
    }
    found.sort((a, b) => b.share - a.share);
    const covered = found.reduce((sum, box) => sum + box.share, 0);
    const bound = part("boxes").hasAttribute("data-partial") ? "at least " : "";
    part("matched").textContent = text && `matched: ${bound}${(100 * covered).toFixed(2)}%`;
    searched = text;
    showPlace();
  }

  function ask() {
    const text = prompt("Search for a name or a regular expression", searched);
    if (text !== null) search(text);
  }

  for (const box of boxes) {
    box.group.addEventListener("click", () => zoom(box));
    box.group.addEventListener("mouseenter", () => {
      part("status").textContent =
        fitName(box.name, Math.max(Math.floor(SPAN / LETTER) - box.figures.length, 3)) + box.figures;
    });
    box.group.addEventListener("mouseleave", () => (part("status").textContent = ""));
  }
  part("search").textContent = "Search ( / )";
  part("search").addEventListener("click", ask);
  part("reset").addEventListener("click", reset);
  part("previous").addEventListener("click", () => step(-1));
  part("next").addEventListener("click", () => step(1));
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "/") {
      event.preventDefault();
      ask();
    } else if (event.key === "n" || event.key === "N") {
      step(event.key === "n" ? 1 : -1);
    } else if (event.key === "Escape") {
      search("");
      reset();
    }
  });
  // Within another document, that one does the scrolling.
  if (part("boxes").parentNode !== document.documentElement) return;
  addEventListener("scroll", pinBars);
  addEventListener("resize", pinBars);
  addEventListener("load", () => reveal(boxes[0]));
})();
