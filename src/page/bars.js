// The slices of a dump folder as bars, stacked by service.

/** @param {CanvasRenderingContext2D} pen @param {number} width @param {number} height */
function drawAxis(pen, width, height) {
  const { start, end } = wholeSpan();
  const step = 1e9 * roundSeconds(((end - start) / 1e9 / width) * 110);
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

/** @param {number[][]} ranges */
function drawBars(ranges) {
  const { canvas } = timeline;
  const { slices } = profile;
  const { start, end } = wholeSpan();
  const [width, height] = [canvas.clientWidth, canvas.clientHeight - AXIS];
  const pen = prepareCanvas(canvas, width, height + AXIS);
  const { all, matched, layers } = sliceCounts();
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

/** @param {MouseEvent} event */
function timeUnder(event) {
  const { left, width } = timeline.canvas.getBoundingClientRect();
  const { start, end } = wholeSpan();
  return start + ((event.clientX - left) / width) * (end - start);
}

/** @type {Chart} */
const BARS = {
  label: "Timeline. Drag, or use the arrow keys with Shift, to select a range.",
  draw: drawBars,
  timesUnder: (event) => [timeUnder(event)],
  cellSize: () => 1,
  stepOf: (key) => arrowStep(key, "Left", "Right"),
};
