// What src/format/html*.c write, and what the page makes of it. For tsc alone.

/** Address, text, file, line, the index that it jumps to or -1, and whether a gap precedes it. */
type Instruction = [string, string, number, number, number, number];

interface Listing {
  fn: number;
  /** Each is a file and the numbers of its lines to show. */
  excerpts: number[][];
  code: Instruction[];
}

interface Side {
  name: string;
  samples: number;
  weight: number;
  duration: number;
  total: number;
  /** From a weight to cores, or to a share of 1. */
  scale: number;
  /** What one sample is worth of that. */
  sample: number;
}

interface Comparison {
  unit: string;
  sides: Side[];
  /** How many functions --top asks for, or 0. */
  rows: number;
}

/** The last two are indexes into `reasons`. */
type Fn = [name: string, binary: number, kind: number, file: string, line: number, noLines: number, noCode: number];

type Label = "process" | "container" | "host" | "service" | "state" | "thread";

/** As struct answer. */
interface Answer {
  time: number;
  threads: number;
  state: string;
  fn: string;
  name: string;
  detail: string;
}

/** The time of a context, with its labels and its struct finding. */
interface Wait extends Omit<Answer, "threads">, Record<"process" | "who" | "thread" | "tid" | "idle", string> {}

/** As struct answers. */
interface Answers extends Record<"states" | "functions" | "wakers" | "threads" | "pools", Answer[]> {
  total: number;
  idle: number;
  threadCount: number;
}

/** Times are in nanoseconds, and 0 if unknown. A file or an instruction of -1 is none. */
interface Description {
  unit: string;
  /** Whether that is bytes, time or hits. With `scales`, each is `step` times the one before. */
  isWeighed: boolean;
  step: number;
  scales: string[];
  /** "off the CPU" or the like, if the amounts are threads' time. */
  waits: string;
  /** What one sample is worth in counts. */
  grain: number;
  lostUnit: string;
  event: string;
  period: number;
  periodUnit: string;
  start: number;
  duration: number;
  /** Of --slice. Both are 0 without. */
  sliceLength: number;
  sliceCount: number;
  lost: number;
  isCpuTime: boolean;
  comments: string[];
  functions: Fn[];
  /** Why a function has no lines or no code. The first is "", for no reason. */
  reasons: string[];
  binaries: [path: string, buildId: string][];
  places: [fn: number, kind: number, file: number, line: number, instruction: number][];
  /** The values of the labels that put_contexts() lists. */
  contexts: string[][];
  files: [path: string, trouble: string][];
  lines: [file: number, line: number, text: string][];
  listings: Listing[];
  /** Whether each context ends in what src/format/html_answers.c adds. */
  answers: boolean;
  diff: (Comparison & { significant: number[] }) | null;
}

/** Stack s has the steps from starts[s] to starts[s + 1], root first; and so for its samples. */
interface Stacks {
  count: number;
  starts: Uint32Array;
  places: Uint32Array;
  sampleStarts: Uint32Array;
  sampleContexts: Uint32Array;
  sampleCounts: Float64Array;
  /** -1 for none. */
  sampleSlices: Int32Array;
}

interface Slice {
  covered: number; // the time in it for which there are dumps
  start: number;
  end: number;
}

/** A way to draw the slices, and to choose among them. */
interface Chart {
  label: string;
  draw(ranges: number[][]): void;
  /** The pointer is on the slices that these times touch. */
  timesUnder(event: MouseEvent): number[];
  /** How many slices are drawn as one. */
  cellSize(): number;
  /** By how many of those a key moves, or 0. */
  stepOf(key: string): number;
}

/** Of the heat map. A column has `seconds`. A cell has `slices`, and its size is in pixels. */
type Grid = Record<"rows" | "columns" | "seconds" | "slices" | "width" | "height", number>;

interface Profile extends Description {
  stacks: Stacks;
  placeFn: Uint32Array;
  /** The function of the frame "--", after which a stack has its waker; or -1. */
  wakerMark: number;
  /** For each stack, the step after its own leaf, which leaves out the waker. */
  ends: Uint32Array;
  /** For each context. A value is "" if it has none. */
  labels: Record<Label | "slice" | "pid", string>[];
  /** Of a dump folder, on the wall clock; or of --slice, from the profile's start. */
  slices: Slice[];
  listingOf: Map<number, Listing>;
  /** By "FILE:LINE". */
  textOf: Map<string, string>;
}

/** A plain profile has only `now`. In a diff `now` is after. */
interface Cost {
  now: number;
  before: number;
}

interface Costs {
  now: Float64Array;
  before: Float64Array;
}

/** The samples that the filters and the timeline leave. */
interface Chosen {
  diff: Comparison | null;
  ofStack: Costs;
  all: Cost;
  self: Costs;
  total: Costs;
  ofContext: Float64Array;
  duration: number;
}

interface Matches {
  functions: Uint8Array;
  stacks: Uint8Array;
  count: number;
  cost: Cost;
}

interface FlameNode extends Cost {
  /** -1 for the root. */
  fn: number;
  kind: number;
  depth: number;
  width: number;
  parent: FlameNode | null;
  /** Its stacks, in the tree's order. */
  from: number;
  to: number;
  children: FlameNode[] | null;
}

/** Without a node it stands for `narrow` ones that are too thin to draw. */
interface FlameBox {
  x: number;
  width: number;
  depth: number;
  node: FlameNode | null;
  narrow: FlameNode[];
}

/** A match ends in one without `next`. */
interface RegexState {
  next: RegexState[];
  holds: ((text: string, at: number) => boolean) | null;
  takesLetter: boolean;
  visit: number;
}

type Child = Node | string | false | null;

declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
  constructor(format: string);
}

interface Uint8ArrayConstructor {
  fromBase64?(text: string): Uint8Array;
}
