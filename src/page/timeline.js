// A profile's slices of time, on which dragging chooses a range. bars.js and heatmap.js draw them.

const AXIS = 18; // pixels
const SERVICE_HUES = [27, 212, 105, 268, 48, 175, 355];
const TICK_SECONDS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400,
];

const timeline = {
  canvas: /** @type {HTMLCanvasElement} */ (byId("timeline-canvas")),
  /** @type {number[][] | null} the times at which the pointer went down, and at which it is now */
  drag: null,
  anchor: 0, // the cell from which Shift and the arrows extend
};

function chart() {
  return profile.sliceLength ? HEAT_MAP : BARS;
}

/** @param {number} least */
function roundSeconds(least) {
  return TICK_SECONDS.find((seconds) => seconds >= least) || Math.ceil(least / 86400) * 86400;
}

/** @param {number} value @param {number} most */
function clamp(value, most) {
  return Math.min(Math.max(value, 0), most);
}

/** @param {string} key @param {string} back @param {string} forth */
function arrowStep(key, back, forth) {
  return Number(key === `Arrow${forth}`) - Number(key === `Arrow${back}`);
}

/** @type {() => Slice} */
const wholeSpan = derived([], () => ({
  covered: timeCovered(profile.slices),
  start: profile.slices[0].start,
  end: profile.slices.reduce((end, slice) => Math.max(end, slice.end), 0),
}));

/**
 * The heaviest services and then the rest, each with its samples in each slice, as far as they pass
 * the other filters; all of those together; and those of them that match the search.
 */
const sliceCounts = derived([...LABELS, "search"], () => {
  const { count, sampleStarts, sampleContexts, sampleCounts, sampleSlices } = profile.stacks;
  const passes = profile.labels.map((_, context) => passesLabels(context));
  const found = soughtStacks();
  const makeCounts = () => new Float64Array(profile.slices.length);
  const [all, matched] = [makeCounts(), makeCounts()];
  const names = heaviestServices();
  const layers = [...names, "others"].map((name, rank) => ({ name, rank, counts: makeCounts() }));
  const ranks = passes.map((_, context) => names.indexOf(labelOf(context, "service")));
  for (let stack = 0; stack < count; stack++) {
    for (let at = sampleStarts[stack]; at < sampleStarts[stack + 1]; at++) {
      const [slice, rank] = [sampleSlices[at], ranks[sampleContexts[at]]];
      if (slice < 0 || !passes[sampleContexts[at]]) continue;
      all[slice] += sampleCounts[at];
      layers[rank < 0 ? names.length : rank].counts[slice] += sampleCounts[at];
      if (found[stack]) matched[slice] += sampleCounts[at];
    }
  }
  return { all, matched, layers: layers.filter(({ counts }) => counts.some(Boolean)) };
});

/** Of the whole profile, so that a service keeps its colour under a filter. */
const heaviestServices = derived([], () => {
  const { sampleContexts, sampleCounts } = profile.stacks;
  const ofContext = new Float64Array(profile.labels.length);
  sampleContexts.forEach((context, at) => (ofContext[context] += sampleCounts[at]));
  return labelShares("service", ofContext)
    .slice(0, SERVICE_HUES.length)
    .map(([name]) => name);
});

/** @param {number} rank */
function serviceColour(rank) {
  return rank < SERVICE_HUES.length ? shade(SERVICE_HUES[rank], 70, 0.9) : shade(218, 10, 0.6);
}

/** The first and last slice that a stretch of time touches, or null.
 * @param {number[]} times */
function slicesTouching(times) {
  const [from, to] = [Math.min(...times), Math.max(...times)];
  /** @type {number[] | null} */
  let range = null;
  for (let index = 0; index < profile.slices.length && profile.slices[index].start <= to; index++)
    if (profile.slices[index].end > from) range = [range ? range[0] : index, index];
  return range;
}

function drawTimeline() {
  const ranges = [
    rangeFrom(state.pinned),
    timeline.drag ? slicesTouching(timeline.drag.flat()) : chosenRange(),
  ];
  chart().draw(ranges.flatMap((range) => (range ? [range] : [])));
}

function showTimeline() {
  const entries = sliceCounts().layers.map(({ name, rank }) => {
    const choose = () => change({ service: state.service === name ? "" : name });
    const label = rank < SERVICE_HUES.length ? makeButton("button.link", spellLabel(name), choose) : name;
    return make("span", chart() === BARS && makeSwatch(serviceColour(rank)), label);
  });
  fill("services", ...(comparedRanges() ? rankedServices() : entries));
  byId("compare").toggleAttribute("disabled", !state.range && !state.pinned);
  byId("compare").setAttribute("aria-pressed", String(Boolean(state.pinned)));
  drawTimeline();
}

/** @param {number[] | null} range @returns {Child[]} */
function describeSlices(range) {
  if (!range) return [];
  const { all, layers } = sliceCounts();
  /** @param {Float64Array} counts */
  const sum = (counts) => counts.subarray(range[0], range[1] + 1).reduce((a, b) => a + b, 0);
  /** @param {Float64Array} counts */
  const spell = (counts) =>
    [spellSamples(sum(counts)), spellCores(sum(counts), durationOf(range))].filter(Boolean).join(", ");
  const parts = layers
    .filter(({ counts }) => sum(counts))
    .map(({ name, rank, counts }) =>
      make(
        "span",
        chart() === BARS && makeSwatch(serviceColour(rank)),
        `${spellLabel(name)}: ${spell(counts)}`,
      ),
    );
  return [spellRange(range), spell(all), ...parts.reverse()];
}

/** @param {KeyboardEvent} event */
function timelineKey(event) {
  const [step, size, last] = [chart().stepOf(event.key), chart().cellSize(), profile.slices.length - 1];
  const cells = chosenRange()?.map((slice) => Math.floor(slice / size));
  const clears = event.key === "Escape" && cells;
  if (event.altKey || !(step || clears)) return;
  event.stopPropagation();
  event.preventDefault();
  if (cells && !cells.includes(timeline.anchor)) timeline.anchor = cells[0];
  const to = clamp(cells ? cells[0] + cells[1] - timeline.anchor + step : 0, Math.floor(last / size));
  if (!event.shiftKey || !cells) timeline.anchor = to;
  const range = [
    Math.min(to, timeline.anchor) * size,
    clamp((Math.max(to, timeline.anchor) + 1) * size - 1, last),
  ];
  change({ range: clears ? "" : range.join("-") }, !clears);
}

/** Pins the chosen range, so that the next is compared with it. */
function toggleComparison() {
  change(
    state.pinned ? { pinned: "", range: state.range || state.pinned } : { pinned: state.range, range: "" },
  );
}

function wireTimeline() {
  const { canvas } = timeline;
  byId("timeline").hidden = false;
  byId("timeline").classList.toggle("heat", chart() === HEAT_MAP);
  canvas.setAttribute("aria-label", chart().label);
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    timeline.drag = [chart().timesUnder(event), chart().timesUnder(event)];
    if (event.shiftKey && state.range && !state.pinned) toggleComparison();
  });
  canvas.addEventListener("pointermove", (event) => {
    const times = chart().timesUnder(event);
    if (timeline.drag) timeline.drag[1] = times;
    showTooltip(event, describeSlices(slicesTouching(timeline.drag?.flat() || times)));
    if (timeline.drag) drawTimeline();
  });
  canvas.addEventListener("pointerup", (event) => {
    if (!timeline.drag) return;
    timeline.drag[1] = chart().timesUnder(event);
    const range = (slicesTouching(timeline.drag.flat()) || []).join("-");
    timeline.drag = null;
    change({ range: range === state.range ? "" : range });
  });
  canvas.addEventListener("pointerleave", hideTooltip);
  canvas.addEventListener("keydown", timelineKey);
  byId("compare").addEventListener("click", toggleComparison);
  new ResizeObserver(drawTimeline).observe(canvas);
}
