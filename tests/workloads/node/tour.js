// tour.js SECONDS CASE...: spends that much CPU time in each case. A function names its callees.
const { Worker, isMainThread, workerData } = require("worker_threads");
const cluster = require("cluster");
const vm = require("vm");
const { assemble } = require("./wasm.js");

let sink = 0;

function fib(n) {
  return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

function light() {
  sink += fib(20);
}

function heavy() {
  for (let i = 0; i < 3; i++) sink += fib(20);
}

function split() {
  heavy();
  light();
}

function grind(x) {
  for (let i = 0; i < 300; i++) x = (Math.imul(x, 31) + i) | 0; // grind
  return x;
}

function polish(x) {
  for (let i = 0; i < 100; i++) x = (Math.imul(x, 31) + i) | 0; // polish
  return x;
}

function wrapper(x) {
  return polish(grind(x)); // wrapper
}

function inlined() {
  for (let i = 0; i < 100; i++) sink = wrapper(sink & 255); // inlined
}

function descend(depth) {
  if (depth) descend(depth - 1);
  else for (let i = 0; i < 5; i++) light();
}

function deep() {
  descend(500);
}

const numbers = Array.from({ length: 500 }, (_, i) => (i * 7919) % 1009);

function compare(a, b) {
  return a - b;
}

function note(x) {
  sink += fib(x & 3);
}

const bound = note.bind(null);

function callbacks() {
  for (let i = 0; i < 200; i++) sink += ["ab", "cd", "ef"].join("-").length;
  numbers.slice().sort(compare).forEach(note);
  for (const x of numbers) Reflect.apply(bound, null, [x, x, x]); // note
}

function raise(depth) {
  if (!depth) throw new Error("raised");
  raise(depth - 1);
}

function exceptions() {
  try {
    raise(12);
  } catch (error) {
    sink += error.message.length;
  }
}

function* steps() {
  for (let i = 0; i < 200; i++) yield fib(5);
}

function generators() {
  for (const step of steps()) sink += step;
}

const kept = [];

function garbage() {
  for (let i = 0; i < 5000; i++) kept[sink++ % 100000] = { list: [i, i], text: `n${i}` };
  sink %= 100000;
}

const haystack = "ab".repeat(500);

function regexp() {
  sink += /(?:a|b)*c[0-9]/.test(haystack);
}

function imported() {
  sink += fib(14);
}

let exported = null;

function wasm() {
  if (!exported)
    exported = new WebAssembly.Instance(new WebAssembly.Module(assemble()), { js: { imported } }).exports;
  sink += exported.run(20);
}

let bridge;

function addon() {
  if (!bridge) bridge = require("./bridge.node");
  bridge.cross(light);
}

class Shop {
  get größe() {
    return fib(18);
  }
}

Shop.prototype.sell = function () {
  return [0].map(() => this.größe); // arrow
};

function names() {
  sink += new Shop().sell()[0];
}

function even(plugin) {
  sink += plugin();
}

function odd(plugin) {
  sink += plugin();
}

let plugins = 0;

// Scripts and patterns that differ only in their names come and go, and some of them last. A name
// says whether even() or odd() runs it, which is left to chance.
function churn() {
  const turn = Math.random() < 0.5 ? even : odd;
  const name = `${turn.name[0].toUpperCase()}${1000 + plugins++}`;
  const source = `(pattern, haystack, light) => ({
    plugin${name}() {
      for (let i = 0; i < ${plugins % 16 ? 20 : 3000}; i++) light();
      return +pattern.test(haystack) + pattern.test(haystack);
    },
  })`;
  const make = vm.runInThisContext(`${source}\n//# sourceURL=plugins.js`, { filename: "" });
  turn(make(new RegExp(`(?:a|b)*c[0-9]|${name}`), haystack, light)[`plugin${name}`]);
  global.gc();
}

const never = new Int32Array(new SharedArrayBuffer(4));

// It runs a tenth of the time.
function trickle() {
  const before = process.cpuUsage().user;
  churn();
  Atomics.wait(never, 0, 0, (9 * (process.cpuUsage().user - before)) / 1000);
}

function nap() {
  console.log("napping");
  Atomics.wait(never, 0, 0, 600000);
}

const cases = { split, inlined, deep, callbacks, exceptions, generators, garbage, regexp };
Object.assign(cases, { wasm, addon, names, churn, trickle, nap });

function visit(name, seconds) {
  const end = process.cpuUsage().user + seconds * 1e6;
  while (process.cpuUsage().user < end) for (let i = 0; i < 4; i++) cases[name]();
}

function main([seconds, ...wanted]) {
  if (wanted[0] === "workers")
    for (const name of wanted.slice(1)) new Worker(__filename, { workerData: [seconds, name] });
  else if (wanted[0] === "cluster" && cluster.isPrimary) for (let i = 0; i < 2; i++) cluster.fork();
  else for (const name of wanted.slice(+cluster.isWorker)) visit(name, Number(seconds));
  if (cluster.isWorker) process.disconnect();
}

main(isMainThread ? process.argv.slice(2) : workerData);
