// A module of WebAssembly: run(n) calls the import, and then Fibonacci's function, which has no name.
const [I32, LOCAL, CONSTANT, CALL, IF, ELSE, END] = [0x7f, 0x20, 0x41, 0x10, 0x04, 0x05, 0x0b];
const [LESS, ADD, SUBTRACT, FUNCTION] = [0x48, 0x6a, 0x6b, 0x60];

const sized = (...bytes) => [bytes.length, ...bytes];
const text = (name) => sized(...Buffer.from(name));
const section = (id, ...bytes) => [id, ...sized(...bytes)];
const recurse = (less) => [LOCAL, 0, CONSTANT, less, SUBTRACT, CALL, 2];

exports.assemble = () => {
  const run = [CALL, 0, LOCAL, 0, CALL, 2];
  const fib = [LOCAL, 0, CONSTANT, 2, LESS, IF, I32, LOCAL, 0, ELSE, ...recurse(1), ...recurse(2), ADD, END];
  return Uint8Array.from([
    ...Buffer.from("\0asm\x01\0\0\0"),
    ...section(1, 2, FUNCTION, 0, 0, FUNCTION, 1, I32, 1, I32),
    ...section(2, 1, ...text("js"), ...text("imported"), 0, 0),
    ...section(3, 2, 1, 1),
    ...section(7, 1, ...text("run"), 0, 1),
    ...section(10, 2, ...sized(0, ...run, END), ...sized(0, ...fib, END)),
    ...section(0, ...text("name"), ...section(1, 1, 1, ...text("run_in_wasm"))),
  ]);
};
