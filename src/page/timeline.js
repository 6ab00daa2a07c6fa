// The slices of a dump folder, stacked by service, on which dragging chooses a range.

const AXIS = 18; // pixels
const SERVICE_HUES = [27, 212, 105, 268, 48, 175, 355];
const TICK_SECONDS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400,
];

const timeline = {
  canvas: /** @type {HTMLCanvasElement} */ (byId("timeline-canvas")),
  /** @type {number[] | null} the times between which the pointer has been dragged */
  drag: null,
  anchor: 0, // the slice from which Shift and the arrows extend
};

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
  const { count, sampleStarts, sampleContexts, sampleCounts } = profile.stacks;
  const slices = profile.sliceOf.map((slice, context) => (passesLabels(context) ? slice : -1));
  const found = soughtStacks();
  const makeCounts = () => new Float64Array(profile.slices.length);
  const [all, matched] = [makeCounts(), makeCounts()];
  const names = heaviestServices();
  const layers = [...names, "others"].map((name, rank) => ({ name, rank, counts: makeCounts() }));
  const ranks = slices.map((_, context) => names.indexOf(labelOf(context, "service")));
  for (let stack = 0; stack < count; stack++) {
    for (let at = sampleStarts[stack]; at < sampleStarts[stack + 1]; at++) {
      const [slice, rank] = [slices[sampleContexts[at]], ranks[sampleContexts[at]]];
      if (slice < 0) continue;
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
  const touched = profile.slices.flatMap(({ start, end }, index) =>
    start <= to && end > from ? [index] : [],
  );
  return touched.length ? [touched[0], touched[touched.length - 1]] : null;
}

/** @param {CanvasRenderingContext2D} pen @param {number} width @param {number} height */
function drawAxis(pen, width, height) {
  const { start, end } = wholeSpan();
  const least = ((end - start) / 1e9 / width) * 110;
  const step = 1e9 * (TICK_SECONDS.find((seconds) => seconds >= least) || Math.ceil(least / 86400) * 86400);
  pen.fillStyle = styleOf("--dim");
  pen.fillRect(0, height, width, 0.5);
  // Ticks are on round local times, also after the clocks have changed.
  for (
    let tick = Math.floor((start + zoneOffset(start)) / step);
    tick * step < end + zoneOffset(end);
    tick++
  ) {
    const moment = tick * step - zoneOffset(tick * step - zoneOffset(start));
    const x = ((moment - start) / (end - start)) * width;
    const time = spellTime(moment);
    if (x < 0) continue;
    pen.fillRect(x, height, 1, 5);
    if (x + 56 > width) continue;
    pen.fillText(
      time.endsWith("00:00:00") ? time.slice(0, 10) : time.slice(11, step < 6e10 ? 19 : 16),
      x + 4,
      height + 10,
    );
  }
}

function drawTimeline() {
  const { canvas, drag } = timeline;
  const { slices } = profile;
  const { start, end } = wholeSpan();
  const [width, height] = [canvas.clientWidth, canvas.clientHeight - AXIS];
  const pen = prepareCanvas(canvas, width, height + AXIS);
  const { all, matched, layers } = sliceCounts();
  const ranges = [rangeFrom(state.pinned), drag ? slicesTouching(drag) : chosenRange()].flatMap((range) =>
    range ? [range] : [],
  );
  const peak = slices.reduce((most, slice, index) => Math.max(most, all[index] / slice.covered), 0);
  const colours = layers.map(({ rank }) => serviceColour(rank));
  /** @param {number} time */
  const xOf = (time) => ((time - start) / (end - start)) * width;
  pen.font = `11px ${styleOf("--mono")}`;
  pen.fillStyle = styleOf("--chosen");
  for (const [first, last] of ranges)
    pen.fillRect(xOf(slices[first].start), 0, xOf(slices[last].end) - xOf(slices[first].start), height);
  slices.forEach((slice, index) => {
    const span = xOf(slice.end) - xOf(slice.start);
    const size = Math.max(span > 3 ? span - 1 : span, 1);
    const scale = (height - 14) / slice.covered / (peak || 1);
    const strength =
      !ranges.length || ranges.some(([first, last]) => index >= first && index <= last) ? 1 : 0.35;
    let top = height;
    pen.globalAlpha = state.search ? strength / 2 : strength;
    layers.forEach(({ counts }, i) => {
      pen.fillStyle = colours[i];
      pen.fillRect(xOf(slice.start), top, size, -counts[index] * scale);
      top -= counts[index] * scale;
    });
    pen.globalAlpha = strength;
    pen.fillStyle = matchColour();
    pen.fillRect(xOf(slice.start), height, size, -matched[index] * scale);
  });
  pen.globalAlpha = 1;
  drawAxis(pen, width, height);
  pen.fillText(`peak ${spellCores(peak * 1e9, 1e9) || `${spellSamples(peak * 1e9)} a second`}`, 2, 7);
  pen.textAlign = "right";
  pen.fillText(`drag to select${state.pinned ? " the second range" : ""}; ${spellZone(end)}`, width - 2, 7);
}

function showTimeline() {
  const entries = sliceCounts().layers.map(({ name, rank }) => {
    const choose = () => change({ service: state.service === name ? "" : name });
    const label = rank < SERVICE_HUES.length ? makeButton("button.link", spellLabel(name), choose) : name;
    return make("span", makeSwatch(serviceColour(rank)), label);
  });
  fill("services", ...(comparedRanges() ? rankedServices() : entries));
  byId("compare").toggleAttribute("disabled", !state.range && !state.pinned);
  byId("compare").setAttribute("aria-pressed", String(Boolean(state.pinned)));
  drawTimeline();
}

/** @param {MouseEvent} event */
function timeUnder(event) {
  const { left, width } = timeline.canvas.getBoundingClientRect();
  const { start, end } = wholeSpan();
  return start + ((event.clientX - left) / width) * (end - start);
}

/** @param {number} time @returns {Child[]} */
function describeTime(time) {
  const touched = slicesTouching([time]);
  if (!touched) return [];
  const { start, end, covered } = profile.slices[touched[0]];
  const { all, layers } = sliceCounts();
  /** @param {Float64Array} counts */
  const spell = (counts) =>
    [spellSamples(counts[touched[0]]), spellCores(counts[touched[0]], covered)].filter(Boolean).join(", ");
  const parts = layers
    .filter(({ counts }) => counts[touched[0]])
    .map(({ name, rank, counts }) =>
      make("span", makeSwatch(serviceColour(rank)), `${spellLabel(name)}: ${spell(counts)}`),
    );
  return [spellSpan(start, end), spell(all), ...parts.reverse()];
}

/** @param {KeyboardEvent} event */
function timelineKey(event) {
  const step = Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft");
  const range = chosenRange();
  if (!step) return;
  event.stopPropagation();
  if (range && !range.includes(timeline.anchor)) timeline.anchor = range[0];
  const moving = range ? range[0] + range[1] - timeline.anchor + step : 0;
  const to = Math.min(Math.max(moving, 0), profile.slices.length - 1);
  if (!event.shiftKey || !range) timeline.anchor = to;
  change({ range: `${Math.min(to, timeline.anchor)}-${Math.max(to, timeline.anchor)}` }, true);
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
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    timeline.drag = [timeUnder(event), timeUnder(event)];
    if (event.shiftKey && state.range && !state.pinned) toggleComparison();
  });
  canvas.addEventListener("pointermove", (event) => {
    showTooltip(event, describeTime(timeUnder(event)));
    if (!timeline.drag) return;
    timeline.drag[1] = timeUnder(event);
    drawTimeline();
  });
  canvas.addEventListener("pointerup", () => {
    if (!timeline.drag) return;
    const range = (slicesTouching(timeline.drag) || []).join("-");
    timeline.drag = null;
    change({ range: range === state.range ? "" : range });
  });
  canvas.addEventListener("pointerleave", hideTooltip);
  canvas.addEventListener("keydown", timelineKey);
  byId("compare").addEventListener("click", toggleComparison);
  new ResizeObserver(drawTimeline).observe(canvas);
}
