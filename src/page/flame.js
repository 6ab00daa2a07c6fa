// The flame graph. The canvas is only as tall as its window, and draws the rows that are in it.

const ROW = 19;
const NARROWEST = 1; // pixel
const TOOLTIP_LETTERS = 250;

const flame = {
  canvas: /** @type {HTMLCanvasElement} */ (byId("flame-canvas")),
  scroller: byId("flame-scroll"),
  /** @type {FlameBox[][]} */
  rows: [],
  width: 0,
  height: 0,
  top: 0,
  /** @type {FlameNode | null} what the rows were laid out for */
  zoomed: null,
  /** @type {FlameNode | null} where the keys are */
  cursor: null,
};

/** @param {FlameNode} zoomed @param {number} width */
function layOut(zoomed, width) {
  /** @type {FlameBox[][]} */
  const rows = [treeRoot(), ...ancestry(zoomed)].map((node) => [
    { x: 0, width, depth: node.depth, node, narrow: [] },
  ]);
  const scale = width / zoomed.width;
  for (;;) {
    /** @type {FlameBox[]} */
    const row = [];
    for (const parent of rows[rows.length - 1]) {
      let { x } = parent;
      /** @type {FlameBox | null} */
      let run = null;
      for (const node of parent.node ? childrenOf(parent.node) : []) {
        const size = node.width * scale;
        if (size >= NARROWEST) {
          row.push({ x, width: size, depth: node.depth, node, narrow: [] });
          run = null;
        } else if (run && run.width < NARROWEST) {
          run.width += size;
          run.narrow.push(node);
        } else {
          run = { x, width: size, depth: node.depth, node: null, narrow: [node] };
          row.push(run);
        }
        x += size;
      }
    }
    if (!row.length) return rows;
    rows.push(row);
  }
}

/** Boxes are filled colour by colour, as changing the pen costs more than a rectangle.
 * @param {CanvasRenderingContext2D} pen @param {FlameBox[]} boxes */
function fillBoxes(pen, boxes) {
  const found = matches();
  const zoomedDepth = zoomedNode().depth;
  const matched = matchColour();
  const pixel = 1 / devicePixelRatio;
  /** @type {Map<string, FlameBox[]>[]} the strong, then the faint */
  const batches = [new Map(), new Map()];
  for (const box of boxes) {
    const { node } = box;
    const hit =
      found && (node ? found.functions[node.fn] : box.narrow.some((each) => leadsToMatch(each, found)));
    const colour = hit ? matched : nodeColour(node || box.narrow[0]);
    const batch = batches[!hit && (found || !node || node.depth < zoomedDepth) ? 1 : 0];
    const same = batch.get(colour);
    if (same) same.push(box);
    else batch.set(colour, [box]);
  }
  for (const faint of [1, 0]) {
    pen.globalAlpha = faint ? 0.5 : 1;
    for (const [colour, same] of batches[faint]) {
      pen.fillStyle = colour;
      for (const { x, width, depth } of same) {
        const left = snap(x);
        const size = snap(x + width - (width > 3 ? 1 : 0)) - left;
        pen.fillRect(
          left,
          snap(depth * ROW - flame.top),
          faint ? size : Math.max(size, pixel),
          snap(ROW - 1),
        );
      }
    }
  }
}

/** To the screen's pixels, so that edges are sharp.
 * @param {number} position */
function snap(position) {
  return Math.round(position * devicePixelRatio) / devicePixelRatio;
}

/** @param {CanvasRenderingContext2D} pen @param {FlameBox[]} boxes */
function labelBoxes(pen, boxes) {
  const [ink, accent] = [styleOf("--text"), styleOf("--accent")];
  const shown = state.fn ? chosenFunction() : null;
  pen.font = `12px ${styleOf("--mono")}`;
  pen.fillStyle = ink;
  pen.lineWidth = 1.5;
  const letter = pen.measureText("m").width;
  for (const { node, x, width, depth } of boxes) {
    if (!node) continue;
    const y = depth * ROW - flame.top;
    const letters = Math.floor((width - 8) / letter);
    if (letters >= 3) pen.fillText(fitName(nameOf(node.fn), letters), x + 4, y + ROW / 2, width - 6);
    if (node !== flame.cursor && node.fn !== shown) continue;
    pen.strokeStyle = node === flame.cursor ? ink : accent;
    pen.strokeRect(x + 0.75, y + 0.75, Math.max(width - 2.5, 1), ROW - 2.5);
  }
  if (!treeRoot().width) pen.fillText("There is nothing here.", 4, 2 * ROW);
}

function drawFlame() {
  const { canvas, scroller, rows, width } = flame;
  const height = scroller.clientHeight;
  const top = scroller.scrollTop;
  const boxes = rows.slice(Math.floor(top / ROW), Math.ceil((top + height) / ROW)).flat();
  hideTooltip();
  Object.assign(flame, { height, top });
  canvas.style.height = `${height}px`;
  const pen = prepareCanvas(canvas, width, height);
  fillBoxes(pen, boxes);
  labelBoxes(pen, boxes);
}

/** @param {number} depth @param {number} below how many rows under it should be seen too */
function scrollToRow(depth, below) {
  const { scroller } = flame;
  const above = Math.floor(scroller.clientHeight / ROW / 3);
  const lowest = Math.min(depth + 1 + below, flame.rows.length) * ROW - scroller.clientHeight;
  scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, lowest), Math.max(depth - above, 0) * ROW);
}

function showFlame() {
  const zoomed = zoomedNode();
  const width = byId("flame-height").clientWidth;
  const moved = zoomed !== flame.zoomed;
  if (moved || width !== flame.width) Object.assign(flame, { zoomed, width, rows: layOut(zoomed, width) });
  byId("flame-height").style.height = `${Math.max(flame.rows.length * ROW, flame.scroller.clientHeight)}px`;
  if (moved) {
    flame.cursor = zoomed.parent && zoomed;
    scrollToRow(zoomed.depth, flame.rows.length);
  }
  const told = flame.cursor || zoomed;
  fill("status", make("span.name", fitName(nameOf(told.fn), 60)), make("span", `: ${spellCost(told)}`));
  byId("invert").setAttribute("aria-pressed", String(Boolean(state.inverted)));
  byId("reset").toggleAttribute("disabled", !zoomed.parent && !state.within);
  drawFlame();
}

/** @param {MouseEvent} event */
function nodeUnder(event) {
  const { left, top } = flame.canvas.getBoundingClientRect();
  const x = event.clientX - left;
  const row = flame.rows[Math.floor((event.clientY - top + flame.scroller.scrollTop) / ROW)] || [];
  const box = row.find((each) => x >= each.x && x < each.x + each.width);
  return box ? box.node || box.narrow.reduce((a, b) => (b.width > a.width ? b : a)) : null;
}

/** @param {FlameNode} node @returns {Child[]} */
function describeNode(node) {
  const zoomed = zoomedNode();
  const callees = childrenOf(node).filter((child) => child.kind !== KIND.waker);
  const own = node.now - callees.reduce((sum, child) => sum + child.now, 0);
  const isWaker = node.kind === KIND.waker;
  const where = [KIND_COLOURS[node.kind][0], binaryOf(node.fn)].filter(Boolean).join(", ");
  const plain = !comparison();
  const cores = plain && spellCores(node.now);
  return [
    make("b", fitName(nameOf(node.fn), TOOLTIP_LETTERS)),
    spellCost(node) + (cores ? `, ${cores}` : ""),
    isWaker && "of waits that it ended; a waker reads from its leaf down to its process",
    plain && !isWaker && !state.inverted && own > 0 && `self: ${spellCost({ now: own, before: 0 })}`,
    plain &&
      zoomed.depth > 0 &&
      node.depth > zoomed.depth &&
      `${spellShare(node.now, zoomed.now)} of the zoomed frame`,
    where !== "" && make("span.dim", where),
    node.fn >= 0 && declarationOf(node.fn) !== "" && make("span.dim", declarationOf(node.fn)),
  ];
}

/** The lower half has no figures for a function that is only in wakers.
 * @param {number} fn */
function showing(fn) {
  const { now, before } = costAt(chosen().total, fn);
  return isFunction(fn) && now + before > 0 ? { fn: String(fn) } : {};
}

/** @param {FlameNode} node */
function zoomTo(node) {
  flame.cursor = node;
  change({ zoom: pathOf(node), ...showing(node.fn) });
}

/** @param {FlameNode} node */
function moveCursor(node) {
  flame.cursor = node;
  change(showing(node.fn), true);
  scrollToRow(node.depth, 2);
}

/** Whether the key was one of the graph's.
 * @param {string} key */
function flameKey(key) {
  const node = flame.cursor || zoomedNode();
  /** @param {number} depth */
  const nodesAt = (depth) => (flame.rows[depth] || []).flatMap((box) => box.node || []);
  const beside = nodesAt(node.depth);
  const callees = nodesAt(node.depth + 1).filter((each) => each.parent === node);
  /** @type {Map<string, FlameNode | null | undefined>} */
  const moves = new Map([
    ["ArrowUp", node.parent],
    ["ArrowDown", callees.sort((a, b) => b.width - a.width)[0]],
    ["ArrowLeft", beside[beside.indexOf(node) - 1]],
    ["ArrowRight", beside[beside.indexOf(node) + 1]],
  ]);
  if (moves.has(key)) moveCursor(moves.get(key) || node);
  else if (key === "Enter") zoomTo(node);
  else if (key === "Backspace") zoomTo(zoomedNode().parent || treeRoot());
  else return false;
  return true;
}

function resetZoom() {
  change({ zoom: "", within: "" });
}

/** The graph keeps the stacks that it shows, and inverting it again brings the zoom back. */
function invertFlame() {
  change({ inverted: state.inverted ? "" : "1", zoom: state.within, within: pathOf(zoomedNode()) });
}

function wireFlame() {
  const { canvas } = flame;
  canvas.addEventListener("mousemove", (event) => {
    const node = nodeUnder(event);
    canvas.style.cursor = node ? "pointer" : "";
    showTooltip(event, node ? describeNode(node) : []);
  });
  canvas.addEventListener("mouseleave", hideTooltip);
  canvas.addEventListener("click", (event) => {
    const node = nodeUnder(event);
    if (node) (event.shiftKey ? moveCursor : zoomTo)(node);
  });
  flame.scroller.addEventListener("scroll", () => {
    if (flame.scroller.scrollTop !== flame.top) drawFlame();
  });
  new ResizeObserver(() => {
    const same =
      flame.width === byId("flame-height").clientWidth && flame.height === flame.scroller.clientHeight;
    if (!same && !byId("flame").hidden) showFlame();
  }).observe(flame.scroller);
  byId("invert").addEventListener("click", invertFlame);
  byId("reset").addEventListener("click", resetZoom);
}
