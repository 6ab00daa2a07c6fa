// The slices of a dump folder, on which dragging chooses a range.

const AXIS = 18; // pixels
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

/** Each slice's samples that pass the other filters, and those of them that match the search. */
const sliceCounts = derived([...LABELS, "search"], () => {
  const { count, starts, places, sampleStarts, sampleContexts, sampleCounts } = profile.stacks;
  const slices = profile.sliceOf.map((slice, context) => (passesLabels(context) ? slice : -1));
  const pattern = state.search ? patternOf(state.search) : null;
  const wanted = pattern && profile.functions.map(([name]) => pattern.test(name));
  const all = new Float64Array(profile.slices.length);
  const matched = new Float64Array(all.length);
  for (let stack = 0; stack < count; stack++) {
    const found =
      wanted && places.subarray(starts[stack], starts[stack + 1]).some((at) => wanted[profile.placeFn[at]]);
    for (let at = sampleStarts[stack]; at < sampleStarts[stack + 1]; at++) {
      const slice = slices[sampleContexts[at]];
      if (slice >= 0) all[slice] += sampleCounts[at];
      if (slice >= 0 && found) matched[slice] += sampleCounts[at];
    }
  }
  return { all, matched };
});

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
  for (let tick = Math.ceil(start / step); tick * step < end; tick++) {
    const x = ((tick * step - start) / (end - start)) * width;
    const time = spellTime(tick * step);
    pen.fillRect(x, height, 1, 5);
    if (x + 56 > width) continue;
    pen.fillText(
      time.endsWith("00:00:00") ? time.slice(0, 10) : time.slice(11, step < 6e10 ? 19 : 16),
      x + 4,
      height + 10,
    );
  }
}

function showTimeline() {
  const { canvas, drag } = timeline;
  const { slices } = profile;
  const { start, end } = wholeSpan();
  const [width, height] = [canvas.clientWidth, canvas.clientHeight - AXIS];
  const pen = prepareCanvas(canvas, width, height + AXIS);
  const { all, matched } = sliceCounts();
  const range = drag ? slicesTouching(drag) : chosenRange();
  const peak = slices.reduce((most, slice, index) => Math.max(most, all[index] / slice.covered), 0);
  /** @param {number} time */
  const xOf = (time) => ((time - start) / (end - start)) * width;
  pen.font = `11px ${styleOf("--mono")}`;
  if (range) {
    pen.fillStyle = styleOf("--chosen");
    pen.fillRect(
      xOf(slices[range[0]].start),
      0,
      xOf(slices[range[1]].end) - xOf(slices[range[0]].start),
      height,
    );
  }
  slices.forEach((slice, index) => {
    const size = xOf(slice.end) - xOf(slice.start);
    const scale = (height - 14) / slice.covered / (peak || 1);
    pen.globalAlpha = range && (index < range[0] || index > range[1]) ? 0.35 : 1;
    for (const counts of [all, matched]) {
      pen.fillStyle = counts === all ? kindColour(KIND.user) : matchColour();
      pen.fillRect(xOf(slice.start), height, Math.max(size > 3 ? size - 1 : size, 1), -counts[index] * scale);
    }
  });
  pen.globalAlpha = 1;
  drawAxis(pen, width, height);
  pen.fillText(`peak ${spellCores(peak * 1e9, 1e9) || `${spellSamples(peak * 1e9)} a second`}`, 2, 7);
  pen.textAlign = "right";
  pen.fillText("drag to select; UTC", width - 2, 7);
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
  const count = sliceCounts().all[touched[0]];
  return [
    spellSpan(start, end),
    [spellSamples(count), spellCores(count, covered)].filter(Boolean).join(", "),
  ];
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

function wireTimeline() {
  const { canvas } = timeline;
  byId("timeline").hidden = false;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    timeline.drag = [timeUnder(event), timeUnder(event)];
  });
  canvas.addEventListener("pointermove", (event) => {
    showTooltip(event, describeTime(timeUnder(event)));
    if (!timeline.drag) return;
    timeline.drag[1] = timeUnder(event);
    showTimeline();
  });
  canvas.addEventListener("pointerup", () => {
    if (!timeline.drag) return;
    const range = (slicesTouching(timeline.drag) || []).join("-");
    timeline.drag = null;
    change({ range: range === state.range ? "" : range });
  });
  canvas.addEventListener("pointerleave", (event) => showTooltip(event, []));
  canvas.addEventListener("keydown", timelineKey);
  new ResizeObserver(showTimeline).observe(canvas);
}
