// Reading the profile that the page holds. src/format/html_stacks.c describes the numbers.

const KIND = { user: 0, kernel: 1, jit: 2, runtime: 3, mark: 4, inlined: 5, group: 6, waker: 7 };
const FOLLOWERS = 16;

/** @type {Profile} */
let profile;

/** @param {string} text */
function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const plain = atob(text);
  const bytes = new Uint8Array(plain.length);
  for (let i = 0; i < plain.length; i++) bytes[i] = plain.charCodeAt(i);
  return bytes;
}

/** @param {string} id */
function unzip(id) {
  const bytes = fromBase64(byId(id).textContent || "");
  const stream = new DecompressionStream("deflate");
  const writer = stream.writable.getWriter();
  // A failure shows on the reading side.
  writer
    .write(bytes)
    .then(() => writer.close())
    .catch(() => null);
  return new Response(stream.readable);
}

class Numbers {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  next() {
    let byte = this.bytes[this.at++];
    let value = byte & 127;
    for (let scale = 128; byte >= 128; scale *= 128) {
      byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
    }
    return value;
  }
}

/** @param {Numbers} numbers @param {Stacks} stacks @param {number} placeCount */
function readSteps(numbers, { count, starts, places }, placeCount) {
  const shared = new Uint32Array(count);
  for (let stack = 0; stack < count; stack++) {
    shared[stack] = numbers.next();
    starts[stack + 1] = starts[stack] + shared[stack] + numbers.next();
  }
  const followers = new Uint32Array((placeCount + 1) * FOLLOWERS);
  const known = new Uint8Array(placeCount + 1);
  for (let stack = 0; stack < count; stack++) {
    let at = starts[stack];
    for (let i = 0; i < shared[stack]; i++) places[at++] = places[starts[stack - 1] + i];
    for (let before = shared[stack] ? places[at - 1] + 1 : 0; at < starts[stack + 1]; at++) {
      const step = numbers.next();
      const place = step < FOLLOWERS ? followers[before * FOLLOWERS + step] : step - FOLLOWERS;
      if (step >= FOLLOWERS && known[before] < FOLLOWERS)
        followers[before * FOLLOWERS + known[before]++] = place;
      places[at] = place;
      before = place + 1;
    }
  }
}

/** @param {Numbers} numbers @param {Description} description
 * @param {number[]} sliceOf for each context of a dump folder @returns {Stacks} */
function readStacks(numbers, { places, sliceLength }, sliceOf) {
  const [count, steps, samples] = [numbers.next(), numbers.next(), numbers.next()];
  const stacks = {
    count,
    starts: new Uint32Array(count + 1),
    places: new Uint32Array(steps),
    sampleStarts: new Uint32Array(count + 1),
    sampleContexts: new Uint32Array(samples),
    sampleCounts: new Float64Array(samples),
    sampleSlices: new Int32Array(samples),
  };
  readSteps(numbers, stacks, places.length);
  for (let stack = 0, at = 0; stack < count; stack++) {
    for (let left = numbers.next(); left; left--, at++) {
      stacks.sampleContexts[at] = numbers.next();
      stacks.sampleCounts[at] = numbers.next();
      stacks.sampleSlices[at] = sliceLength ? numbers.next() : (sliceOf[stacks.sampleContexts[at]] ?? -1);
    }
    stacks.sampleStarts[stack + 1] = at;
  }
  return stacks;
}

const SLICE_COMMENT = /^slice: (\d{1,19}) (\d{1,19}) (\d{1,19}) (\d{1,19})$/;

/** @param {string} name @param {string} tid */
function spellThread(name, tid) {
  return tid ? `${name} (${tid})` : name;
}

/** @param {string[]} context */
function readLabels([process, container, host, service, state, slice, pid, thread, tid]) {
  return {
    process,
    container,
    host,
    service,
    state,
    slice,
    pid,
    thread: spellThread(thread, tid),
  };
}

/** @param {string[]} comments @param {Profile["labels"]} labels */
function readSlices(comments, labels) {
  const slices = comments
    .map((comment) => SLICE_COMMENT.exec(comment) || [])
    .map(([, label, start, end, covered]) => ({
      label,
      start: Number(start),
      end: Number(end),
      covered: Number(covered),
    }))
    .filter((slice) => slice.end > slice.start && slice.covered > 0)
    .sort((a, b) => a.start - b.start || a.end - b.end);
  const numbers = new Map(slices.map((slice, index) => [slice.label, index + 1]));
  return { slices, sliceOf: labels.map(({ slice }) => (numbers.get(slice) || 0) - 1) };
}

/** @param {Description} description */
function evenSlices({ sliceLength, sliceCount, duration }) {
  const slices = Array.from({ length: sliceCount }, (_, index) => {
    const start = index * sliceLength;
    const end = index === sliceCount - 1 && duration ? duration : start + sliceLength;
    return { start, end, covered: end - start };
  });
  return { slices, sliceOf: [] };
}

/** @param {Fn[]} functions @param {Stacks} stacks @param {Uint32Array} placeFn */
function findWakers(functions, { count, starts, places }, placeFn) {
  const wakerMark = functions.findIndex(([name, , kind]) => name === "--" && kind !== KIND.group);
  const ends = starts.slice(1);
  for (let stack = 0; wakerMark >= 0 && stack < count; stack++) {
    for (let at = starts[stack] + 1; at < ends[stack]; at++)
      if (placeFn[places[at]] === wakerMark) ends[stack] = at;
  }
  return { wakerMark, ends };
}

/** @returns {Promise<Profile>} */
async function readProfile() {
  /** @type {[Description, ArrayBuffer]} */
  const [description, bytes] = await Promise.all([
    unzip("description").json(),
    unzip("stacks").arrayBuffer(),
  ]);
  const labels = description.contexts.map(readLabels);
  const { slices, sliceOf } = description.sliceLength
    ? evenSlices(description)
    : readSlices(description.comments, labels);
  const stacks = readStacks(new Numbers(new Uint8Array(bytes)), description, sliceOf);
  const placeFn = Uint32Array.from(description.places, (place) => place[0]);
  return {
    ...description,
    ...findWakers(description.functions, stacks, placeFn),
    slices,
    labels,
    stacks,
    placeFn,
    listingOf: new Map(description.listings.map((listing) => [listing.fn, listing])),
    textOf: new Map(description.lines.map(([file, line, text]) => [`${file}:${line}`, text])),
  };
}

/** @param {number} fn */
function nameOf(fn) {
  return fn < 0 ? "all" : profile.functions[fn][0];
}

/** @param {number} fn */
function binaryOf(fn) {
  return fn < 0 ? "" : profile.binaries[profile.functions[fn][1]][0];
}

/** Where it is declared, or "".
 * @param {number} fn */
function declarationOf(fn) {
  const [, , , file, line] = profile.functions[fn];
  return file && line ? `${file}:${line}` : file;
}

/** Whether it is no root frame of --group-by.
 * @param {number} fn */
function isFunction(fn) {
  return fn >= 0 && profile.functions[fn][2] !== KIND.group;
}

/** The step at which a stack's last machine frame begins; the rest are inlined into it.
 * @param {number} stack */
function leafStep(stack) {
  const { starts, places } = profile.stacks;
  let at = profile.ends[stack] - 1;
  while (at > starts[stack] && profile.places[places[at]][1] === KIND.inlined) at--;
  return at;
}
