// What was recorded and how well, and the heading that says so.

/** The comments of the form "key: value", and the rest under "note".
 * @returns {string[][]} */
function commentFacts() {
  return profile.comments
    .filter((comment) => !SLICE_COMMENT.test(comment))
    .map((comment) => (/^([a-z]{1,20}): (.*)$/.exec(comment) || ["", "note", comment]).slice(1));
}

/** The values of a label with their samples, the heaviest first.
 * @param {Label} label */
function labelShares(label, ofContext = chosen().ofContext) {
  /** @type {Map<string, number>} */
  const shares = new Map();
  ofContext.forEach((count, context) => {
    if (count) shares.set(labelOf(context, label), (shares.get(labelOf(context, label)) || 0) + count);
  });
  return [...shares].sort((a, b) => b[1] - a[1]);
}

/** @param {Label} label */
function labelValues(label) {
  return [...new Set(profile.labels.map((labels) => labels[label]))].filter(Boolean);
}

/** A container's id is cut as Docker cuts it, also in the name of its unit.
 * @param {string} value */
function spellLabel(value) {
  return /^[\da-f]{8}[\da-f-]{24,}$/.test(value)
    ? value.slice(0, 12)
    : value.replace(/^([^/]*-[\da-f]{12})[\da-f]{52}(\.scope)$/, "$1$2");
}

/** @param {string[]} names */
function spellSome(names) {
  return names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${spellCount(names.length - 3)} more` : "");
}

function reportTitle() {
  if (profile.diff) return profile.diff.sides.map((side) => baseName(side.name)).join(" → ");
  const command = commentFacts().find(([key]) => key === "command");
  return command ? command[1] : spellSome(labelShares("process").map(([name]) => name)) || "An empty profile";
}

const quality = derived(FILTERS, () => {
  const { count, places } = profile.stacks;
  const { now } = chosen().ofStack;
  const sums = { truncated: 0, unnamed: 0, kernel: 0, lineless: 0 };
  profile.functions.forEach(([name], fn) => {
    if (name === "[truncated]") sums.truncated += chosen().total.now[fn];
  });
  const innermost = new Float64Array(profile.places.length);
  const running = new Float64Array(profile.places.length);
  for (let stack = 0; stack < count; stack++) {
    innermost[places[profile.ends[stack] - 1]] += now[stack];
    running[places[leafStep(stack)]] += now[stack];
  }
  profile.places.forEach(([fn, kind, , line], place) => {
    if (kind === KIND.kernel) sums.kernel += running[place];
    if (kind === KIND.user && !line) sums.lineless += innermost[place];
    if (running[place] && kind !== KIND.mark && kind !== KIND.group && /^\[.*\]$/.test(nameOf(fn)))
      sums.unnamed += running[place];
  });
  return sums;
});

function spellRate() {
  if (profile.waits) return "";
  if (profile.isWeighed) return profile.event;
  if (!profile.event || profile.unit !== "samples") return "";
  if (profile.periodUnit === "nanoseconds")
    return `${profile.event} at ${spellCount(1e9 / profile.period)} Hz`;
  return `every ${spellCount(profile.period)} ${profile.event}`;
}

function spellWhen() {
  const range = chosenRange();
  if (range) return spellRange(range);
  if (profile.slices.length && !profile.sliceLength) return spellSpan(wholeSpan().start, wholeSpan().end);
  return profile.start ? `${spellTime(profile.start)} ${spellZone(profile.start)}` : "";
}

function spellBusy() {
  const idle = labelShares("process").find(([name]) => name === "swapper");
  return spellCores(chosen().all.now - (idle ? idle[1] : 0));
}

/** Why there can be more time than the run took. */
function spellWaiters() {
  const { all, duration } = chosen();
  if (!profile.waits) return "";
  const mean = duration ? `: ${((all.now * 1e3) / duration).toFixed(1)} threads on average` : "";
  return `each thread's time counts for itself${mean}`;
}

function spellTotal(amount = chosen().all.now) {
  return `${spellSamples(amount)} ${profile.waits}`.trim();
}

/** @param {Side} side */
function spellSideOfDiff({ samples, weight, duration, total }) {
  const cores = comparison()?.unit ? `, ${spellSide(total)} ${comparison()?.unit}` : "";
  const amount =
    profile.isWeighed || (!profile.diff && profile.unit !== "samples")
      ? spellTotal(weight)
      : counted(samples, "sample");
  return amount + (duration ? ` in ${spellDuration(duration)}` : "") + cores;
}

function spellUnmatched() {
  return profile.functions.some(([name]) => name.startsWith("[unnamed in "))
    ? "functions without names cannot be matched between builds, and are added up; --debug-dir names them"
    : "";
}

function summaryParts() {
  const sides = comparison()?.sides.map((side, i) => `${i ? "after" : "before"}: ${spellSideOfDiff(side)}`);
  if (sides) return [...sides, spellUnmatched()];
  const { duration } = chosen();
  const { truncated, unnamed } = quality();
  return [
    spellTotal() + (duration ? ` in ${spellDuration(duration)}` : ""),
    spellWaiters(),
    spellRate(),
    spellBusy(),
    spellWhen(),
    profile.lost ? `${spellCount(profile.lost)} lost` : "",
    truncated ? `${spellShare(truncated)} truncated` : "",
    unnamed ? `${spellShare(unnamed)} unnamed` : "",
  ];
}

const showSummary = derived(FILTERS, () => {
  document.title = `${reportTitle().slice(0, 100)} – stacktally`;
  fill("title", reportTitle());
  fill("summary", ...summaryParts().map((part) => part !== "" && make("span", part)));
});
