// busy.js SECONDS: three quarters of the time under heavy(), through every tier of V8.
function fib(n) {
  return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

function heavy() {
  return fib(27) + fib(27) + fib(27);
}

function light() {
  return fib(27) + 1;
}

function main(seconds) {
  let sum = 0;
  while (process.cpuUsage().user < seconds * 1e6) sum += heavy() + light();
  return sum;
}

main(Number(process.argv[2]));
