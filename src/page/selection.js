// The samples that the filters leave, summed by stack and by function, and those that a search finds.

/** In the order of a context's members.
 * @type {["process", "container", "host"]} */
const LABELS = ["process", "container", "host"];
/** @type {StateKey[]} */
const FILTERS = [...LABELS, "range"];

/** @param {number} context @param {number} label */
function labelOf(context, label) {
  return profile.contexts[context][label] || (LABELS[label] === "container" ? "[host]" : "[unknown]");
}

/** @param {number} context */
function passesLabels(context) {
  return LABELS.every((key, label) => !state[key] || state[key] === labelOf(context, label));
}

/** The first and the last slice, or null for all. */
function chosenRange() {
  const ends = state.range.split("-").map((end) => indexFrom(end, profile.slices.length));
  return ends.length === 2 && ends[0] >= 0 && ends[0] <= ends[1] ? ends : null;
}

/** Gaps do not count, and an overlap counts once.
 * @param {Slice[]} slices */
function timeCovered(slices) {
  let covered = 0;
  let until = 0;
  for (const slice of slices) {
    covered += Math.min(slice.covered, Math.max(slice.end - until, 0));
    until = Math.max(until, slice.end);
  }
  return covered;
}

/** @param {number} length @returns {Costs} */
function makeCosts(length) {
  return { now: new Float64Array(length), before: new Float64Array(length) };
}

/** @param {Costs} costs @param {number} index @returns {Cost} */
function costAt(costs, index) {
  return { now: costs.now[index], before: costs.before[index] };
}

/** @param {Cost} sum @param {Costs} costs @param {number} index */
function addCost(sum, costs, index) {
  sum.now += costs.now[index];
  sum.before += costs.before[index];
}

/** @param {Float64Array} ofStack @param {Float64Array} self @param {Float64Array} total */
function sumByFunction(ofStack, self, total) {
  const { count, starts, places } = profile.stacks;
  const { placeFn } = profile;
  const visits = new Int32Array(self.length).fill(-1);
  let all = 0;
  for (let stack = 0; stack < count; stack++) {
    const cost = ofStack[stack];
    if (!cost) continue;
    const end = starts[stack + 1];
    all += cost;
    self[placeFn[places[end - 1]]] += cost;
    for (let at = starts[stack]; at < end; at++) {
      const fn = placeFn[places[at]];
      if (visits[fn] !== stack) total[fn] += cost;
      visits[fn] = stack;
    }
  }
  return all;
}

/** @type {() => Chosen} */
const chosen = derived(FILTERS, () => {
  const { count, sampleStarts, sampleContexts, sampleCounts } = profile.stacks;
  const { diff, sliceOf } = profile;
  const range = chosenRange();
  const passes = profile.contexts.map(
    (_, context) =>
      passesLabels(context) && (!range || (sliceOf[context] >= range[0] && sliceOf[context] <= range[1])),
  );
  const ofStack = makeCosts(count);
  const ofContext = new Float64Array(passes.length);
  for (let stack = 0; stack < count; stack++) {
    for (let at = sampleStarts[stack]; at < sampleStarts[stack + 1]; at++) {
      const context = sampleContexts[at];
      if (diff) {
        (context ? ofStack.now : ofStack.before)[stack] = sampleCounts[at] * diff.sides[context].scale;
      } else if (passes[context]) {
        ofStack.now[stack] += sampleCounts[at];
        ofContext[context] += sampleCounts[at];
      }
    }
  }
  const self = makeCosts(profile.functions.length);
  const total = makeCosts(profile.functions.length);
  const all = {
    now: sumByFunction(ofStack.now, self.now, total.now),
    before: sumByFunction(ofStack.before, self.before, total.before),
  };
  const duration = range
    ? Math.min(timeCovered(profile.slices.slice(range[0], range[1] + 1)), profile.duration || Infinity)
    : profile.duration;
  return { ofStack, all, self, total, ofContext, duration };
});

/** What is no regular expression, such as "operator[" while it is typed, is taken as it stands.
 * @param {string} text */
function patternOf(text) {
  const flags = /[A-Z]/.test(text) ? "" : "i";
  try {
    return new RegExp(text, flags);
  } catch (mistake) {
    return new RegExp(text.replace(/[^\w\s]/g, "\\$&"), flags);
  }
}

/** A stack counts once, however many of its frames match.
 * @type {() => Matches | null} */
const matches = derived([...FILTERS, "search"], () => {
  if (!state.search) return null;
  const { count, starts, places } = profile.stacks;
  const { placeFn } = profile;
  const { ofStack, total } = chosen();
  const pattern = patternOf(state.search);
  const functions = Uint8Array.from(profile.functions, ([name], fn) =>
    Number(total.now[fn] + total.before[fn] > 0 && pattern.test(name)),
  );
  const stacks = new Uint8Array(count);
  const cost = { now: 0, before: 0 };
  for (let stack = 0; stack < count; stack++) {
    let at = starts[stack];
    while (at < starts[stack + 1] && !functions[placeFn[places[at]]]) at++;
    if (at === starts[stack + 1]) continue;
    stacks[stack] = 1;
    addCost(cost, ofStack, stack);
  }
  return { functions, stacks, cost, count: functions.reduce((sum, found) => sum + found, 0) };
});

/** The one that the view names, or else the one that costs or changed most; -1 if there is none. */
const chosenFunction = derived([...FILTERS, "fn"], () => {
  const { self } = chosen();
  let best = indexFrom(state.fn, profile.functions.length);
  if (best >= 0) return best;
  let most = 0;
  for (let fn = 0; fn < self.now.length; fn++) {
    const size = Math.abs(self.now[fn] - self.before[fn]);
    if (size > most && isFunction(fn)) [best, most] = [fn, size];
  }
  return best;
});
