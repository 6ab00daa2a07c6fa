// The lower half: one function, with its callers and callees, its source and its instructions.

const CALL_ROWS = 50; // at first
const CALL_LETTERS = 40;
const MANY_STEPS = 200000;
const SHALLOW = 12; // frames in the mean stack

/** @typedef {Cost & {visit: number}} CallCost */

/** A stack counts once for each, however often recursion repeats it.
 * @param {Map<number, CallCost>} calls @param {number} fn @param {number} stack @param {Costs} ofStack */
function chargeCall(calls, fn, stack, ofStack) {
  let cost = calls.get(fn);
  if (!cost) calls.set(fn, (cost = { now: 0, before: 0, visit: -1 }));
  if (cost.visit !== stack) addCost(cost, ofStack, stack);
  cost.visit = stack;
}

/** @template Key
 * @param {Map<Key, LineCost>} costs @param {Key} key @param {number} stack @param {number} count @param {boolean} own */
function chargeLine(costs, key, stack, count, own) {
  let cost = costs.get(key);
  if (!cost) costs.set(key, (cost = { self: 0, total: 0, visit: -1 }));
  if (own) cost.self += count;
  if (cost.visit !== stack) cost.total += count;
  cost.visit = stack;
}

/** The stacks that have the function. This runs over every step, so it does nothing else.
 * @param {number} fn */
function stacksThrough(fn) {
  const { count, starts, places } = profile.stacks;
  const { placeFn, ends } = profile;
  const stacks = [];
  for (let stack = 0; stack < count; stack++) {
    const end = ends[stack];
    let at = starts[stack];
    while (at < end && placeFn[places[at]] !== fn) at++;
    if (at < end) stacks.push(stack);
  }
  return stacks;
}

/** @param {number} fn */
function examine(fn) {
  const { starts, places } = profile.stacks;
  const { placeFn, ends } = profile;
  const { ofStack } = chosen();
  const found = {
    callers: /** @type {Map<number, CallCost>} */ (new Map()),
    callees: /** @type {Map<number, CallCost>} */ (new Map()),
    lines: /** @type {Map<string, LineCost>} */ (new Map()),
    instructions: /** @type {Map<number, LineCost>} */ (new Map()),
    hosts: /** @type {Set<number>} */ (new Set()),
  };
  const lineKeys = profile.places.map(([owner, , file, line]) =>
    owner === fn && line && file >= 0 ? `${file}:${line}` : "",
  );
  for (const stack of stacksThrough(fn)) {
    const first = starts[stack];
    const last = ends[stack] - 1;
    if (!ofStack.now[stack] && !ofStack.before[stack]) continue;
    for (let at = first; at <= last; at++) {
      if (placeFn[places[at]] !== fn) continue;
      const instruction = profile.places[places[at]][4];
      let host = at;
      while (host > first && profile.places[places[host]][1] === KIND.inlined) host--;
      if (host < at) found.hosts.add(placeFn[places[host]]);
      if (at > first) chargeCall(found.callers, placeFn[places[at - 1]], stack, ofStack);
      if (at < last) chargeCall(found.callees, placeFn[places[at + 1]], stack, ofStack);
      if (lineKeys[places[at]])
        chargeLine(found.lines, lineKeys[places[at]], stack, ofStack.now[stack], at === last);
      if (instruction >= 0)
        chargeLine(found.instructions, instruction, stack, ofStack.now[stack], at === leafStep(stack));
    }
  }
  return found;
}

/** @param {string} title @param {Map<number, CallCost>} calls @param {number} limit @param {() => void} showMore */
function callTable(title, calls, limit, showMore) {
  const sorted = [...calls].sort((a, b) => b[1].now + b[1].before - a[1].now - a[1].before);
  const rows = sorted.slice(0, limit).map(([fn, cost]) => {
    const figures = comparison()
      ? [spellSide(cost.before), spellSide(cost.now), spellChange(cost)].map((text) =>
          make("td.number", text),
        )
      : [shareCell(cost.now)];
    return make("tr", ...figures, functionCell(fn, CALL_LETTERS));
  });
  const headings = (comparison() ? ["Before", "After", "Change"] : ["Share"]).map((text) =>
    make("th.number", text),
  );
  const rest = sorted.length - rows.length;
  const table = makeTable("table", [...headings, make("th", title)], rows);
  table.dataset.calls = title;
  return make(
    "div",
    table,
    rest > 0 &&
      make("p.note", makeButton("button", `Show more of the ${spellCount(sorted.length)}`, showMore)),
    !rows.length && make("p.note", "none"),
  );
}

/** @param {ReturnType<typeof examine>} found @param {number[]} limits of callers and of callees */
function showCalls(found, limits) {
  /** @param {number} which */
  const more = (which) => () =>
    showCalls(
      found,
      limits.map((limit, i) => limit + (i === which ? 20 * CALL_ROWS : 0)),
    );
  fill(
    "calls",
    callTable("Callers", found.callers, limits[0], more(0)),
    callTable("Callees", found.callees, limits[1], more(1)),
  );
}

/** The search that finds just this name.
 * @param {string} name */
function searchFor(name) {
  return `^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
}

/** @param {number} fn */
function showDetailHeading(fn) {
  const { self, total } = chosen();
  const search = distinctionOf(fn) ? withOrigin(nameOf(fn), distinctionOf(fn)) : searchFor(nameOf(fn));
  const view = { search, tab: "flame", zoom: "", within: "" };
  fill(
    "detail-heading",
    titled(make("h2", fitName(nameOf(fn), CELL_LETTERS)), nameOf(fn)),
    titled(
      make("span.dim", distinctionOf(fn) || baseName(binaryOf(fn))),
      `${binaryOf(fn)}\n${declarationOf(fn)}`.trim(),
    ),
    make("span.figures", `self ${spellCost(costAt(self, fn))} · total ${spellCost(costAt(total, fn))}`),
    makeButton("button", "Find in graph", () => change(view)),
    titled(
      makeButton("button", "Hide", () => change({ detail: "hidden" }, true)),
      "d",
    ),
  );
}

const fillDetail = derived([...FILTERS, "fn", "theme", "tab", "detail"], () => {
  const fn = chosenFunction();
  const found = examine(fn);
  const { lines, instructions, hosts } = found;
  showDetailHeading(fn);
  showCalls(found, [CALL_ROWS, CALL_ROWS]);
  for (const id of ["panes", "calls", "source", "code"]) byId(id).scrollTo(0, 0);
  byId("source").hidden = byId("code").hidden = Boolean(comparison());
  byId("panes").classList.toggle("wide", Boolean(comparison()));
  if (comparison()) return;
  fill("source", ...sourceListing(fn, lines));
  fill("code", ...codeListing(fn, instructions, hosts));
  const panes = [byId("source"), byId("code")];
  for (const pane of panes) pane.classList.toggle("empty", !pane.querySelector(".listing"));
  for (const pane of panes) centreHottest(pane, ".warm");
});

/** With a large profile the graph is drawn first, so that a click is answered at once. */
function showDetail() {
  if (profile.stacks.places.length < MANY_STEPS) fillDetail();
  else requestAnimationFrame(() => setTimeout(() => byId("detail").hidden || fillDetail()));
}

const isShallow = derived([], () => {
  const { count, places } = profile.stacks;
  return places.length <= SHALLOW * count;
});

/** Until a function is chosen, a deep graph has the whole window.
 * @param {string} tab */
function wantsDetail(tab) {
  return !state.detail && (tab === "functions" || (tab === "flame" && (state.fn !== "" || isShallow())));
}

function toggleDetail() {
  change(byId("detail").hidden ? { detail: "", fn: String(chosenFunction()) } : { detail: "hidden" }, true);
}

function wireSplitter() {
  const splitter = byId("splitter");
  splitter.addEventListener("pointerdown", (event) => splitter.setPointerCapture(event.pointerId));
  splitter.addEventListener("pointermove", (event) => {
    if (!splitter.hasPointerCapture(event.pointerId) || !splitter.parentElement) return;
    const { bottom, height } = splitter.parentElement.getBoundingClientRect();
    const share = Math.min(Math.max((bottom - event.clientY) / height, 0.1), 0.85);
    byId("detail").style.setProperty("--detail", `${100 * share}%`);
  });
}
