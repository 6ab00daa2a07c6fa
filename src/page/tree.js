// The call tree. A node gets its children only when they are needed, so that the cost of a view
// follows what it shows and not how many stacks there are.

/** @type {StateKey[]} */
const TREE_KEYS = [...FILTERS, "inverted", "width"];
const MOST_MATCHES = 100;
const MOST_VISITS = 20000;

/** In a diff both sides count, so that what has gone still has a width.
 * @param {Cost} cost */
function widthOf({ now, before }) {
  if (!profile.diff || state.width === "after") return now;
  return state.width === "before" ? before : now + before;
}

/** @type {() => FlameNode} */
const treeRoot = derived(TREE_KEYS, () => {
  const { ofStack, all } = chosen();
  const stacks = new Uint32Array(profile.stacks.count);
  let used = 0;
  for (let stack = 0; stack < stacks.length; stack++) {
    if (ofStack.now[stack] || ofStack.before[stack]) stacks[used++] = stack;
  }
  return makeNode(-1, KIND.group, null, stacks.subarray(0, used), all);
});

/**
 * @param {number} fn @param {number} kind @param {FlameNode | null} parent
 * @param {Uint32Array} stacks @param {Cost} cost @returns {FlameNode}
 */
function makeNode(fn, kind, parent, stacks, cost) {
  const depth = parent ? parent.depth + 1 : 0;
  return {
    fn,
    kind,
    depth,
    parent,
    stacks,
    now: cost.now,
    before: cost.before,
    width: widthOf(cost),
    children: null,
  };
}

/** For each function, its index among the children being gathered, plus one. All 0 in between. */
const childSlots = derived([], () => new Uint32Array(profile.functions.length));

/** In the order of their names; when inverted, the widest first.
 * @param {FlameNode} node @returns {FlameNode[]} */
function childrenOf(node) {
  if (node.children) return node.children;
  const { starts, places } = profile.stacks;
  const { placeFn } = profile;
  const { ofStack } = chosen();
  const { stacks, depth } = node;
  const inverted = Boolean(state.inverted);
  const slots = childSlots();
  const groupOf = new Uint32Array(stacks.length);
  /** @type {(Cost & {place: number, size: number, next: number})[]} */
  const groups = [];
  for (let i = 0; i < stacks.length; i++) {
    const stack = stacks[i];
    if (starts[stack + 1] - starts[stack] <= depth) continue;
    const place = places[inverted ? starts[stack + 1] - 1 - depth : starts[stack] + depth];
    const fn = placeFn[place];
    if (!slots[fn]) slots[fn] = groups.push({ place, size: 0, next: 0, now: 0, before: 0 });
    groupOf[i] = slots[fn];
    groups[slots[fn] - 1].size++;
    addCost(groups[slots[fn] - 1], ofStack, stack);
  }
  // A chain of only children shares one array.
  const whole = groups.length === 1 && groups[0].size === stacks.length;
  const sorted = whole ? stacks : new Uint32Array(stacks.length);
  let used = 0;
  const children = groups.map((group) => {
    const [fn, kind] = profile.places[group.place];
    slots[fn] = 0;
    group.next = used;
    used += group.size;
    return makeNode(fn, kind, node, whole ? stacks : sorted.subarray(group.next, used), group);
  });
  for (let i = 0; !whole && i < stacks.length; i++) {
    if (groupOf[i]) sorted[groups[groupOf[i] - 1].next++] = stacks[i];
  }
  node.children = children
    .filter((child) => child.width > 0)
    .sort(
      (a, b) => (inverted && b.width - a.width) || compareText(nameOf(a.fn), nameOf(b.fn)) || a.fn - b.fn,
    );
  return node.children;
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

/** @param {FlameNode} node @param {Matches} found */
function leadsToMatch(node, found) {
  return node.stacks.some((stack) => found.stacks[stack]);
}

/** The outermost frames that match the search, the widest first. */
const matchingNodes = derived([...TREE_KEYS, "search"], () => {
  const found = matches();
  const waiting = [treeRoot()];
  /** @type {FlameNode[]} */
  const nodes = [];
  for (let visits = 0; found && nodes.length < MOST_MATCHES && visits < MOST_VISITS; visits++) {
    const node = waiting.pop();
    if (!node) break;
    if (found.functions[node.fn]) {
      nodes.push(node);
      continue;
    }
    for (const child of childrenOf(node).filter((each) => leadsToMatch(each, found))) {
      let at = waiting.length;
      while (at && waiting[at - 1].width > child.width) at--;
      waiting.splice(at, 0, child);
    }
  }
  return nodes;
});
