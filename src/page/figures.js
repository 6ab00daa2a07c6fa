// Numbers, times and costs as text.

/** Not toLocaleString(), whose first call alone takes longer than drawing.
 * @param {number} value */
function spellCount(value) {
  return value.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${spellCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** For a column under amountTitle(). To three digits, as src/profile/units.c has it too.
 * @param {number} value */
function spellCell(value) {
  const { step, scales } = profile;
  if (!step) return spellCount(value);
  let scale = 0;
  for (; value >= step - 0.5 && scale + 1 < scales.length; scale++) value /= step;
  return `${value.toFixed(scale ? Number(value < 99.95) + Number(value < 9.995) : 0)} ${scales[scale]}`;
}

function amountTitle() {
  return profile.waits ? "time" : profile.step ? "amount" : profile.unit;
}

/** @param {number} count */
function spellSamples(count) {
  if (profile.step) return spellCell(count);
  if (profile.isWeighed || profile.unit === "samples") return counted(count, profile.unit.slice(0, -1));
  return `${spellCount(count)} ${profile.unit}`;
}

/** @param {number} part @param {number} [whole] */
function spellShare(part, whole = chosen().all.now) {
  const percent = whole ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.005 ? "<0.01%" : `${percent.toFixed(2)}%`;
}

/** @param {number} ns */
function spellDuration(ns) {
  const seconds = ns / 1e9;
  if (seconds < 120) return `${seconds.toFixed(seconds < 1 ? 2 : 1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** How far the reader's clock is ahead of UTC at that time, in nanoseconds too.
 * @param {number} ns */
function zoneOffset(ns) {
  return -new Date(ns / 1e6).getTimezoneOffset() * 6e10;
}

/** As "UTC+02:00".
 * @param {number} ns */
function spellZone(ns) {
  const offset = zoneOffset(ns);
  const size = new Date(Math.abs(offset) / 1e6).toISOString().slice(11, 16);
  return offset ? `UTC${offset < 0 ? "−" : "+"}${size}` : "UTC";
}

/** In local time, as "2024-05-06 07:08:09", or with milliseconds.
 * @param {number} ns */
function spellTime(ns, fine = false) {
  const ms = fine ? Math.round(ns / 1e6) : 1000 * Math.round(ns / 1e9);
  return new Date(ms + zoneOffset(ms * 1e6) / 1e6)
    .toISOString()
    .slice(0, fine ? 23 : 19)
    .replace("T", " ");
}

/** @param {number} start @param {number} end */
function spellSpan(start, end) {
  const fine = end - start < 59e9 && [start, end].some((ns) => Math.round(ns / 1e6) % 1000);
  const [from, to] = [spellTime(start, fine), spellTime(end, fine)];
  const zone = spellZone(start) === spellZone(end) ? "" : ` ${spellZone(start)}`;
  return `${from}${zone} to ${from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to} ${spellZone(end)}`;
}

/** As --since takes it.
 * @param {number} ns */
function spellOffset(ns) {
  return `+${Math.floor(ns / 1e6) / 1e3}s`;
}

/** @param {number[]} range of slices */
function spellRange([first, last]) {
  const [{ start }, { end }] = [profile.slices[first], profile.slices[last]];
  return profile.sliceLength ? `${spellOffset(start)} to ${spellOffset(end)}` : spellSpan(start, end);
}

/** How many cores it kept busy, or "".
 * @param {number} count @param {number} [duration] */
function spellCores(count, duration = chosen().duration) {
  return profile.isCpuTime && duration ? `${((count * profile.period) / duration).toFixed(2)} cores` : "";
}

/** @param {string | undefined} unit */
function spellMeasure(unit) {
  return unit ? `in ${unit === "s" ? "seconds" : unit}` : "by share";
}

/** One side of a diff.
 * @param {number} value */
function spellSide(value) {
  return comparison()?.unit ? value.toFixed(3) : `${(100 * value).toFixed(2)}%`;
}

/** @param {Cost} cost */
function spellChange({ now, before }) {
  return `${now < before ? "−" : "+"}${spellSide(Math.abs(now - before))}`;
}

/** @param {Cost} cost */
function spellCost(cost) {
  if (!comparison()) return `${spellSamples(cost.now)}, ${spellShare(cost.now)}`;
  const unit = comparison()?.unit ? ` ${comparison()?.unit}` : "";
  return `${spellSide(cost.before)} → ${spellSide(cost.now)}${unit} (${spellChange(cost)})`;
}

/** @param {string} path */
function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** A cell with a bar behind its share.
 * @param {number} part @param {number} [whole] */
function shareCell(part, whole = chosen().all.now) {
  const cell = titled(
    make(part ? "td.number.share" : "td.number.share.dim", spellShare(part, whole)),
    spellSamples(part),
  );
  cell.style.setProperty("--share", `${whole ? (100 * part) / whole : 0}%`);
  return cell;
}
