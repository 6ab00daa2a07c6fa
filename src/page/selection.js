// The samples that the filters leave, summed by stack and by function.

/** @type {Label[]} */
const LABELS = ["process", "container", "host", "service", "state", "thread"];
/** @type {StateKey[]} */
const FILTERS = [...LABELS, "range", "pinned"];

function isFiltered() {
  return FILTERS.some((key) => state[key]);
}

/** @param {number} context @param {Label} label */
function labelOf(context, label) {
  const labels = profile.labels[context];
  if (label === "service") return labels.service || labels.process || "[unknown]";
  return labels[label] || (label === "container" ? "[host]" : "[unknown]");
}

/** @param {number} context */
function passesLabels(context) {
  return LABELS.every((label) => !state[label] || state[label] === labelOf(context, label));
}

/** The first and the last slice, or null for all.
 * @param {string} text */
function rangeFrom(text) {
  const ends = text.split("-").map((end) => indexFrom(end, profile.slices.length));
  return ends.length === 2 && ends[0] >= 0 && ends[0] <= ends[1] ? ends : null;
}

function chosenRange() {
  return rangeFrom(state.range);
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

/** @param {number[] | null} range */
function durationOf(range) {
  if (!range) return profile.duration;
  return Math.min(timeCovered(profile.slices.slice(range[0], range[1] + 1)), profile.duration || Infinity);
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
  const { placeFn, ends } = profile;
  const visits = new Int32Array(self.length).fill(-1);
  let all = 0;
  for (let stack = 0; stack < count; stack++) {
    const cost = ofStack[stack];
    if (!cost) continue;
    const end = ends[stack];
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

/** Adds up the samples of the contexts that the filters leave in a range. Gives each context's sum.
 * @param {number[] | null} range @param {Float64Array} ofStack */
function sumRange(range, ofStack) {
  const { count, sampleStarts, sampleContexts, sampleCounts, sampleSlices } = profile.stacks;
  const passes = profile.labels.map((_, context) => passesLabels(context));
  const [first, last] = range || [-1, Infinity];
  const ofContext = new Float64Array(passes.length);
  for (let stack = 0; stack < count; stack++) {
    for (let at = sampleStarts[stack]; at < sampleStarts[stack + 1]; at++) {
      if (!passes[sampleContexts[at]] || sampleSlices[at] < first || sampleSlices[at] > last) continue;
      ofStack[stack] += sampleCounts[at];
      ofContext[sampleContexts[at]] += sampleCounts[at];
    }
  }
  return ofContext;
}

/** In the file of a diff, the contexts are its sides.
 * @param {Side[]} sides @param {Costs} ofStack */
function sumSides(sides, ofStack) {
  const { count, sampleStarts, sampleContexts, sampleCounts } = profile.stacks;
  for (let stack = 0; stack < count; stack++) {
    for (let at = sampleStarts[stack]; at < sampleStarts[stack + 1]; at++) {
      const side = sampleContexts[at];
      (side ? ofStack.now : ofStack.before)[stack] = sampleCounts[at] * sides[side].scale;
    }
  }
}

/** @type {() => Chosen} */
const chosen = derived(FILTERS, () => {
  const ranges = comparedRanges();
  const range = ranges ? ranges[1] : chosenRange();
  const ofStack = makeCosts(profile.stacks.count);
  const ofContext = profile.diff ? new Float64Array() : sumRange(range, ofStack.now);
  if (profile.diff) sumSides(profile.diff.sides, ofStack);
  if (ranges) sumRange(ranges[0], ofStack.before);
  const diff = ranges ? compareRanges(ranges, ofStack) : profile.diff;
  const self = makeCosts(profile.functions.length);
  const total = makeCosts(profile.functions.length);
  const all = {
    now: sumByFunction(ofStack.now, self.now, total.now),
    before: sumByFunction(ofStack.before, self.before, total.before),
  };
  return { diff, ofStack, all, self, total, ofContext, duration: durationOf(range) };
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
