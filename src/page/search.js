// What a search finds: functions, their stacks, and their frames in the flame graph.

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/** Whatever the filters leave, so that they do not change what a search means. */
const soughtFunctions = derived(["search"], () => {
  const { search } = state;
  if (!search) return null;
  const names = profile.functions.map(([name]) => name);
  const meant = names.map(
    (name, fn) => search.startsWith(`${name} [`) && search === withOrigin(name, distinctionOf(fn)),
  );
  return Uint8Array.from(meant.includes(true) ? meant : findNames(names, search), Number);
});

const soughtStacks = derived(["search"], () => {
  const { count, starts, places } = profile.stacks;
  const { placeFn } = profile;
  const functions = soughtFunctions();
  const stacks = new Uint8Array(count);
  for (let stack = 0; functions && stack < count; stack++) {
    let at = starts[stack];
    while (at < starts[stack + 1] && !functions[placeFn[places[at]]]) at++;
    stacks[stack] = Number(at < starts[stack + 1]);
  }
  return stacks;
});

/** A stack counts once, however many of its frames match.
 * @type {() => Matches | null} */
const matches = derived([...FILTERS, "search"], () => {
  const sought = soughtFunctions();
  if (!sought) return null;
  const { ofStack, total } = chosen();
  const functions = sought.map((found, fn) => Number(found && total.now[fn] + total.before[fn] > 0));
  const stacks = soughtStacks();
  const cost = { now: 0, before: 0 };
  stacks.forEach((found, stack) => found && addCost(cost, ofStack, stack));
  return { functions, stacks, cost, count: functions.reduce((sum, found) => sum + found, 0) };
});

/** @param {FlameNode} node @param {Matches} found */
function leadsToMatch(node, found) {
  const { order } = treeSpace();
  for (let i = node.from; i < node.to; i++) if (found.stacks[order[i]]) return true;
  return false;
}

/** The functions of a stack, in the graph's direction, up to its first match.
 * @param {number} stack @param {Matches} found */
function pathToMatch(stack, found) {
  const inverted = Boolean(state.inverted);
  const path = [];
  do path.push(profile.placeFn[placeBelow(stack, path.length, inverted)]);
  while (!found.functions[path[path.length - 1]]);
  return path;
}

/** Of 53 bits, which tells paths apart with less memory than the paths themselves.
 * @param {number[]} path */
function hashPath(path) {
  let [low, high] = [1, 2];
  for (const fn of path) {
    low = Math.imul(low ^ fn, 0x9e3779b1);
    low ^= low >>> 15;
    high = Math.imul(high + low + fn, 0x85ebca6b);
    high ^= high >>> 13;
  }
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}

/** The outermost frames that match, the widest first, each with one of its stacks. They come from the
 * stacks and not from the tree, of which only the part in view is ever built. */
const matchingFrames = derived([...TREE_KEYS, "search"], () => {
  const found = matches();
  const { ofStack } = chosen();
  const { to } = treeRoot();
  /** @type {Map<number, {hash: number, stack: number, width: number}>} */
  const frames = new Map();
  for (const stack of treeSpace().order.subarray(0, to)) {
    const width = found && found.stacks[stack] ? widthOf(costAt(ofStack, stack)) : 0;
    if (!found || !width) continue;
    const hash = hashPath(pathToMatch(stack, found));
    const frame = frames.get(hash) || { hash, stack, width: 0 };
    frame.width += width;
    frames.set(hash, frame);
  }
  return [...frames.values()].sort((a, b) => b.width - a.width || a.hash - b.hash);
});

/** Among those frames, or -1. */
function zoomedMatch() {
  const zoomed = hashPath(ancestry(zoomedNode()).map((node) => node.fn));
  return matchingFrames().findIndex(({ hash }) => hash === zoomed);
}

/** @param {number} direction 1 or -1 */
function zoomToMatch(direction) {
  const found = matches();
  const frames = matchingFrames();
  if (!found || !frames.length) return;
  const next = (Math.max(zoomedMatch(), direction > 0 ? -1 : 0) + direction + frames.length) % frames.length;
  const path = pathToMatch(frames[next].stack, found);
  change({ tab: "flame", zoom: path.join("."), ...showing(path[path.length - 1]) });
}

function showSearch() {
  const found = matches();
  const count = found && currentTab() === "flame" ? matchingFrames().length : 0;
  const at = count ? zoomedMatch() : -1;
  if (searchBox.value !== state.search) searchBox.value = state.search;
  fill(
    "matched",
    found && (found.count ? `${counted(found.count, "function")}: ${spellCost(found.cost)}` : "no match"),
  );
  byId("steps").hidden = !count;
  fill("place", at < 0 ? counted(count, "frame") : `${spellCount(at + 1)} of ${spellCount(count)}`);
}

function wireSearch() {
  searchBox.addEventListener("input", () => change({ search: searchBox.value }, true));
  byId("previous").addEventListener("click", () => zoomToMatch(-1));
  byId("next").addEventListener("click", () => zoomToMatch(1));
}
