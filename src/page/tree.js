// The call tree. A node gets its children only when they are needed, so that the cost of a view
// follows what it shows and not how many stacks there are.

/** @type {StateKey[]} */
const TREE_KEYS = [...FILTERS, "inverted", "within", "width"];

/** In a diff both sides count, so that what has gone still has a width.
 * @param {Cost} cost */
function widthOf({ now, before }) {
  if (state.width === "after" || (state.width && !comparison())) return now;
  return state.width === "before" ? before : now + before;
}

/** Each node owns a stretch of `order`, which is regrouped in place for its children. The rest is
 * scratch, made once: an array for each node would cost more than the work on it. */
const treeSpace = derived([], () => {
  const stacks = () => new Uint32Array(profile.stacks.count);
  const functions = () => new Uint32Array(profile.functions.length + 1);
  return { order: stacks(), copy: stacks(), keys: stacks(), seen: functions(), sizes: functions() };
});

/** The functions on the way to the frame that was zoomed to before the graph was inverted. */
function withinPath() {
  const path = state.within.split(".").map((step) => indexFrom(step, profile.functions.length));
  return path.includes(-1) ? [] : path;
}

/** @type {() => FlameNode} */
const treeRoot = derived(TREE_KEYS, () => {
  const { ofStack } = chosen();
  const { order } = treeSpace();
  const path = withinPath();
  /** @param {number} stack */
  const isWithin = (stack) =>
    path.every((fn, depth) => profile.placeFn[placeBelow(stack, depth, !state.inverted)] === fn);
  let used = 0;
  for (let stack = 0; stack < order.length; stack++) {
    if ((ofStack.now[stack] || ofStack.before[stack]) && isWithin(stack)) order[used++] = stack;
  }
  return makeNode(-1, KIND.group, null, 0, used);
});

/**
 * @param {number} fn @param {number} kind @param {FlameNode | null} parent
 * @param {number} from @param {number} to @returns {FlameNode}
 */
function makeNode(fn, kind, parent, from, to) {
  const { ofStack } = chosen();
  const { order } = treeSpace();
  const depth = parent ? parent.depth + 1 : 0;
  const node = { fn, kind, depth, parent, from, to, now: 0, before: 0, width: 0, children: null };
  for (let i = from; i < to; i++) addCost(node, ofStack, order[i]);
  node.width = widthOf(node);
  return node;
}

/** The place that a stack has below a node of that depth, or -1. Inverted, it has no waker.
 * @param {number} stack @param {number} depth @param {boolean} inverted */
function placeBelow(stack, depth, inverted) {
  const { starts, places } = profile.stacks;
  const end = inverted ? profile.ends[stack] : starts[stack + 1];
  if (end - starts[stack] <= depth) return -1;
  return places[inverted ? end - 1 - depth : starts[stack] + depth];
}

/** Groups a node's stacks by their next function, and gives where each group ends.
 * @param {FlameNode} node @param {boolean} inverted */
function regroup({ from, to, depth }, inverted) {
  const { order, copy, keys, seen, sizes } = treeSpace();
  const { placeFn } = profile;
  let groups = 0;
  for (let i = from; i < to; i++) {
    const place = placeBelow(order[i], depth, inverted);
    const key = place < 0 ? 0 : placeFn[place] + 1;
    if (!sizes[key]++) seen[groups++] = key;
    keys[i] = key;
    copy[i] = order[i];
  }
  const ends = [];
  for (let group = 0, end = from; group < groups; group++) {
    const size = sizes[seen[group]];
    sizes[seen[group]] = end;
    ends.push((end += size));
  }
  for (let i = from; i < to; i++) order[sizes[keys[i]]++] = copy[i];
  for (let group = 0; group < groups; group++) sizes[seen[group]] = 0;
  return ends;
}

/** @param {FlameNode} parent @param {number} place */
function kindBelow(parent, place) {
  const [fn, kind] = profile.places[place];
  return parent.kind === KIND.waker || (parent.depth && fn === profile.wakerMark) ? KIND.waker : kind;
}

/** In the order of their names; when inverted, the widest first.
 * @param {FlameNode} node @returns {FlameNode[]} */
function childrenOf(node) {
  if (node.children) return node.children;
  const inverted = Boolean(state.inverted);
  const children = [];
  let { from } = node;
  for (const to of regroup(node, inverted)) {
    const place = placeBelow(treeSpace().order[from], node.depth, inverted);
    const child = place >= 0 && makeNode(profile.placeFn[place], kindBelow(node, place), node, from, to);
    if (child && child.width > 0) children.push(child);
    from = to;
  }
  children.sort(
    (a, b) => (inverted && b.width - a.width) || compareText(nameOf(a.fn), nameOf(b.fn)) || a.fn - b.fn,
  );
  node.children = children;
  return children;
}

/** @param {string} a @param {string} b */
function compareText(a, b) {
  return Number(a > b) - Number(a < b);
}

/** From below the root to the node.
 * @param {FlameNode} node */
function ancestry(node) {
  const nodes = [];
  for (let at = node; at.parent; at = at.parent) nodes.push(at);
  return nodes.reverse();
}

/** As the address has it.
 * @param {FlameNode} node */
function pathOf(node) {
  return ancestry(node)
    .map((step) => step.fn)
    .join(".");
}

/** As far along the view's path as the chosen samples go. */
const zoomedNode = derived([...TREE_KEYS, "zoom"], () => {
  let node = treeRoot();
  for (const step of state.zoom.split(".")) {
    const child = childrenOf(node).find(({ fn }) => String(fn) === step);
    if (!child) break;
    node = child;
  }
  return node;
});
