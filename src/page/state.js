// The view, which the address's fragment keeps.

/** Empty is the default of each. */
const state = {
  tab: "",
  zoom: "", // the functions on the way to the frame, with dots between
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
  range: "", // the first and the last slice, as "3-7"
  theme: "",
};

/** @typedef {keyof typeof state} StateKey */

const STATE_KEYS = /** @type {StateKey[]} */ (Object.keys(state));

function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of STATE_KEYS) state[key] = given.get(key) || "";
}

/**
 * @param {Partial<typeof state>} changes
 * @param {boolean} [slight] Back need not undo it
 */
function change(changes, slight) {
  Object.assign(state, changes);
  const fragment = new URLSearchParams(Object.entries(state).filter(([, value]) => value)).toString();
  try {
    if (fragment !== location.hash.slice(1))
      history[slight ? "replaceState" : "pushState"](null, "", `#${fragment}`);
  } catch (refusal) {
    // A sandboxed frame has no history, and the view works without.
  }
  render();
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
