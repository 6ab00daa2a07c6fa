// The colours of frames.

/** By kind: what the legend calls it, its hue and its saturation.
 * @type {[string, number, number][]} */
const KIND_COLOURS = [
  ["user", 27, 88],
  ["kernel", 212, 76],
  ["JIT", 105, 48],
  ["interpreted", 268, 66],
  ["", 355, 50],
  ["inlined", 48, 76],
  ["", 218, 14],
  ["waker", 174, 50],
];

function isDark() {
  return state.theme ? state.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

/** Dark frames have light text.
 * @param {number} hue @param {number} saturation @param {number} strength from 0, pale, to 1 */
function shade(hue, saturation, strength) {
  return document.documentElement.classList.contains("dark")
    ? `hsl(${hue} ${saturation * 0.68}% ${23 + 19 * strength}%)`
    : `hsl(${hue} ${saturation}% ${90 - 26 * strength}%)`;
}

/** A name always has the same colour, a little apart from its neighbours'.
 * @param {number} kind @param {string} [name] */
function kindColour(kind, name) {
  const [, hue, saturation] = KIND_COLOURS[kind];
  let hash = 0;
  for (let i = 0; name && i < Math.min(name.length, 200); i++)
    hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1);
  const spread = name ? (hash >>> 29) / 7 - 0.5 : 0;
  if (kind === KIND.group) return shade(hue, saturation, 0.25);
  return shade(hue - (kind === KIND.inlined ? 6 : 16) * spread, saturation, 0.68 + 0.3 * spread);
}

/** @param {number} growth from -1, gone, to 1, new */
function growthColour(growth) {
  const size = Math.ceil(Math.abs(growth) * 20) / 20;
  return shade(growth > 0 ? 2 : 214, size ? 45 + 45 * size : 8, size ? 0.12 + 0.88 * size : 0.1);
}

/** A change within twice the sampling error is drawn as none.
 * @param {Cost} cost @param {Side[]} sides */
function growthOf(cost, sides) {
  const { now, before } = cost;
  return Math.abs(now - before) > 2 * errorOf(cost, sides) ? (now - before) / Math.max(now, before) : 0;
}

const knownColours = derived(["theme"], () => /** @type {Map<number, string>} */ (new Map()));

/** @param {FlameNode} node */
function nodeColour(node) {
  const diff = comparison();
  if (diff) return growthColour(growthOf(node, diff.sides));
  const known = knownColours();
  const key = node.fn * KIND_COLOURS.length + node.kind;
  const colour = known.get(key) || kindColour(node.kind, nameOf(node.fn));
  known.set(key, colour);
  return colour;
}

function matchColour() {
  return shade(300, 80, 0.85);
}

/** @param {string} colour */
function makeSwatch(colour) {
  const swatch = make("span.swatch");
  swatch.style.background = colour;
  return swatch;
}

const presentKinds = derived([], () => {
  const kinds = new Set(profile.places.map((place) => place[1]));
  return profile.wakerMark < 0 ? kinds : kinds.add(KIND.waker);
});

function showLegend() {
  const kinds = presentKinds();
  const entries = comparison()
    ? ["gone", "shrank", "no clear change", "grew", "new"].map((name, i) => [name, growthColour((i - 2) / 2)])
    : KIND_COLOURS.map(([name], kind) => [kinds.has(kind) ? name : "", kindColour(kind)]);
  fill("legend", ...entries.map(([name, colour]) => name !== "" && make("span", makeSwatch(colour), name)));
}
