// A profile with --slice as a heat map: a column for each second, which runs from top to bottom.

const MOST_ROWS = 50;
const LEAST_COLUMN = 3; // pixels
const GUTTER = 52; // for the times within a column
const HEAD = 16; // for the scale and the hint

/** Cells follow each other in time. Where seconds outnumber the pixels, a column has several.
 * @returns {Grid} */
function heatGrid() {
  const perSecond = 1e9 / profile.sliceLength;
  const width = Math.max(timeline.canvas.clientWidth - GUTTER, LEAST_COLUMN);
  const least = (Math.ceil(profile.slices.length / perSecond) * LEAST_COLUMN) / width;
  const seconds = roundSeconds(least);
  let rows = Math.min(perSecond, MOST_ROWS);
  while (perSecond % rows) rows--;
  const slices = (seconds * perSecond) / rows;
  const columns = Math.ceil(profile.slices.length / slices / rows);
  const height = timeline.canvas.clientHeight - HEAD - AXIS;
  return { rows, columns, seconds, slices, width: width / columns, height: height / rows };
}

/** @param {Grid} grid @param {number} cell */
function slicesOfCell({ slices }, cell) {
  return [cell * slices, Math.min((cell + 1) * slices, profile.slices.length) - 1];
}

/** @param {Grid} grid @param {Float64Array} counts of each slice */
function sumCells(grid, counts) {
  const cells = new Float64Array(Math.ceil(counts.length / grid.slices));
  counts.forEach((count, slice) => (cells[Math.floor(slice / grid.slices)] += count));
  return cells;
}

/** On whole pixels, so that neighbours neither overlap nor leave a seam.
 * @param {Grid} grid @param {number} first @param {number} last cell, of the same column
 * @returns {[number, number, number, number]} */
function cellsBox({ rows, width, height }, first, last) {
  const column = Math.floor(first / rows);
  const [left, right] = [column, column + 1].map((edge) => Math.round(GUTTER + edge * width));
  const [top, bottom] = [first % rows, (last % rows) + 1].map((edge) => Math.round(HEAD + edge * height));
  return [left, top, right - left - Number(width >= 8), bottom - top];
}

/** @param {CanvasRenderingContext2D} pen @param {Grid} grid @param {number[]} range */
function outlineRange(pen, grid, range) {
  const [first, last] = range.map((slice) => Math.floor(slice / grid.slices));
  for (let cell = first; cell <= last; ) {
    const end = Math.min(cell - (cell % grid.rows) + grid.rows - 1, last);
    const [x, y, width, height] = cellsBox(grid, cell, end);
    if (grid.width >= 8) pen.strokeRect(x + 0.5, y + 0.5, width - 1, height - 1);
    else pen.fillRect(x, y, width, height);
    cell = end + 1;
  }
}

/** @param {CanvasRenderingContext2D} pen @param {Grid} grid */
function drawHeatAxes(pen, { rows, columns, seconds, width, height }) {
  const bottom = HEAD + rows * height;
  const step = Math.ceil(roundSeconds((56 * seconds) / width) / seconds);
  pen.fillStyle = styleOf("--dim");
  for (let column = 0; column < columns; column += step) {
    const x = Math.round(GUTTER + column * width);
    pen.fillRect(x, bottom, 1, 5);
    if ((columns - column) * width >= 36) pen.fillText(`${column * seconds}s`, x + 4, bottom + 10);
  }
  pen.textAlign = "right";
  for (let fifth = 0; fifth < 5; fifth++)
    pen.fillText(spellOffset(fifth * seconds * 2e8), GUTTER - 6, HEAD + 5 + (fifth * rows * height) / 5);
}

/** @param {CanvasRenderingContext2D} pen @param {string} colour @param {string} peak */
function drawHeatScale(pen, colour, peak) {
  const width = timeline.canvas.clientWidth;
  const hint = `drag to select${state.pinned ? " the second range" : ""}`;
  if (width > 480) pen.fillText(hint, width - 2, 7);
  pen.textAlign = "left";
  pen.fillText("0", GUTTER, 7);
  pen.fillText(`${peak}${state.search ? " of matches" : ""}`, GUTTER + 78, 7);
  pen.fillStyle = colour;
  for (let step = 0; step < 6; step++) {
    pen.globalAlpha = (step + 1) / 6;
    pen.fillRect(GUTTER + 12 + 10 * step, 3, 10, 8);
  }
}

/** @param {number[][]} ranges */
function drawHeatMap(ranges) {
  const { canvas } = timeline;
  const grid = heatGrid();
  const pen = prepareCanvas(canvas, canvas.clientWidth, canvas.clientHeight);
  const cells = sumCells(grid, state.search ? sliceCounts().matched : sliceCounts().all);
  const peak = cells.reduce((most, count) => Math.max(most, count), 0);
  const colour = state.search ? "rgb(200 40 200)" : `rgb(${styleOf("--heat")})`;
  pen.font = `11px ${styleOf("--mono")}`;
  pen.fillStyle = styleOf("--panel");
  for (let cell = 0; cell < cells.length; cell += grid.rows)
    pen.fillRect(...cellsBox(grid, cell, Math.min(cell + grid.rows, cells.length) - 1));
  pen.fillStyle = colour;
  cells.forEach((count, cell) => {
    const inside = ranges.some(
      ([first, last]) => (cell + 1) * grid.slices > first && cell * grid.slices <= last,
    );
    pen.globalAlpha = (count / (peak || 1)) * (inside || !ranges.length ? 1 : 0.55);
    if (count) pen.fillRect(...cellsBox(grid, cell, cell));
  });
  pen.globalAlpha = grid.width >= 8 ? 1 : 0.3;
  pen.fillStyle = pen.strokeStyle = styleOf("--accent");
  for (const range of ranges) outlineRange(pen, grid, range);
  pen.globalAlpha = 1;
  drawHeatAxes(pen, grid);
  drawHeatScale(pen, colour, spellCores(peak, grid.slices * profile.sliceLength) || spellSamples(peak));
}

/** A pointer beyond an edge is on the nearest cell.
 * @param {MouseEvent} event */
function cellUnder(event) {
  const { left, top } = timeline.canvas.getBoundingClientRect();
  const grid = heatGrid();
  const column = clamp(Math.floor((event.clientX - left - GUTTER) / grid.width), grid.columns - 1);
  const row = clamp(Math.floor((event.clientY - top - HEAD) / grid.height), grid.rows - 1);
  const last = Math.floor((profile.slices.length - 1) / grid.slices);
  return slicesOfCell(grid, Math.min(column * grid.rows + row, last));
}

/** @type {Chart} */
const HEAT_MAP = {
  label: "Heat map of the seconds. Drag, or use the arrow keys with Shift, to select a range.",
  draw: drawHeatMap,
  timesUnder: (event) => cellUnder(event).map((slice) => profile.slices[slice].start),
  cellSize: () => heatGrid().slices,
  stepOf: (key) => arrowStep(key, "Up", "Down") + heatGrid().rows * arrowStep(key, "Left", "Right"),
};
