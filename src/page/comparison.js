// A diff: the one that the file holds, or that of two ranges of the timeline.

const FALSE_ALARMS = 0.001; // as in src/profile/diff.c

/** Or null for a plain view. */
function comparison() {
  return chosen().diff;
}

/** The earlier and the later of two chosen ranges, or null. */
function comparedRanges() {
  const [pinned, range] = [rangeFrom(state.pinned), chosenRange()];
  return pinned && range && [pinned, range].sort((a, b) => a[0] - b[0]);
}

/** Turns the counts of two ranges into cores, or else shares.
 * @param {number[][]} ranges @param {Costs} ofStack @returns {Comparison} */
function compareRanges(ranges, ofStack) {
  const sides = [ofStack.before, ofStack.now].map((counts, i) => {
    const weight = counts.reduce((sum, count) => sum + count, 0);
    const duration = durationOf(ranges[i]);
    const scale = profile.isCpuTime ? profile.period / duration : 1 / (weight || 1);
    counts.forEach((count, stack) => (counts[stack] = count * scale));
    const name = spellRange(ranges[i]);
    return {
      name,
      samples: weight,
      weight,
      duration,
      total: weight * scale,
      scale,
      sample: profile.grain * scale,
    };
  });
  return { unit: profile.isCpuTime ? "cores" : "", sides, rows: 0 };
}

/** The standard deviation of a change.
 * @param {Cost} cost @param {Side[]} sides */
function errorOf({ now, before }, sides) {
  return Math.sqrt(before * sides[0].sample + now * sides[1].sample);
}

/** The more functions are compared, the further one of them strays by chance. */
const sigmas = derived([], () => {
  /** @param {number} z */
  const tail = (z) => Math.exp((-z * z) / 2) / (z * Math.sqrt(2 * Math.PI));
  let z = 3;
  while (tail(z) * 2 * profile.functions.length > FALSE_ALARMS) z += 0.01;
  return z;
});

/** @param {number} fn @param {"self" | "total"} which */
function isSignificant(fn, which) {
  if (profile.diff) return Boolean(profile.diff.significant[fn] & (which === "self" ? 1 : 2));
  const diff = comparison();
  const cost = costAt(chosen()[which], fn);
  return diff !== null && Math.abs(cost.now - cost.before) > sigmas() * errorOf(cost, diff.sides);
}
