// The view, which the address's fragment keeps.

/** Empty is the default of each. */
const state = {
  tab: "",
  zoom: "", // the functions on the way to the frame, with dots between
  within: "", // the zoom from before the graph was inverted
  search: "",
  inverted: "",
  width: "",
  fn: "",
  detail: "",
  binary: "",
  sort: "",
  process: "",
  container: "",
  host: "",
  service: "",
  state: "",
  thread: "",
  range: "", // the first and the last slice, as "3-7"
  pinned: "", // a range to compare that with
  theme: "",
};

/** @typedef {keyof typeof state} StateKey */

const STATE_KEYS = /** @type {StateKey[]} */ (Object.keys(state));

function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of STATE_KEYS) state[key] = given.get(key) || "";
}

const SCROLLERS = ["flame-scroll", "table", "overview", "waits"];

/** The history's present entry, and how far each entry was scrolled when it was left. */
const trail = { entry: Math.random(), scrolls: /** @type {Map<number, number[]>} */ (new Map()) };

/** @param {number} entry */
function leaveFor(entry) {
  trail.scrolls.set(
    trail.entry,
    SCROLLERS.map((id) => byId(id).scrollTop),
  );
  trail.entry = entry;
}

/**
 * @param {Partial<typeof state>} changes
 * @param {boolean} [slight] Back need not undo it
 */
function change(changes, slight) {
  Object.assign(state, changes);
  const fragment = new URLSearchParams(Object.entries(state).filter(([, value]) => value)).toString();
  const isStep = !slight && fragment !== location.hash.slice(1);
  if (isStep) leaveFor(Math.random());
  try {
    history[isStep ? "pushState" : "replaceState"](
      trail.entry,
      "",
      fragment || location.hash ? `#${fragment}` : null,
    );
  } catch (refusal) {
    // A sandboxed frame has no history, and the view works without.
  }
  render();
}

/** Back and Forward leave the theme and the search alone. An address that was typed has no entry.
 * @param {PopStateEvent} event */
function onHistory({ state: entry }) {
  const { theme, search } = state;
  leaveFor(entry ?? Math.random());
  readState();
  change(entry === null ? {} : { theme, search }, true);
  trail.scrolls.get(entry)?.forEach((top, i) => (byId(SCROLLERS[i]).scrollTop = top));
}

/** An index below `limit`, or -1: anyone can edit an address.
 * @param {string} text @param {number} limit */
function indexFrom(text, limit) {
  return /^\d+$/.test(text) && Number(text) < limit ? Number(text) : -1;
}

/**
 * A function that runs `work` again only once one of `keys` has changed.
 * @template T
 * @param {StateKey[]} keys @param {() => T} work @returns {() => T}
 */
function derived(keys, work) {
  /** @type {string[] | null} */
  let known = null;
  /** @type {T} */
  let result;
  return () => {
    if (!known || known.some((value, i) => value !== state[keys[i]])) {
      result = work();
      known = keys.map((key) => state[key]);
    }
    return result;
  };
}
