// What a profile of waits leads with. src/profile/answers.c has judged each context, and this sums them.

/** @typedef {[title: string, cell: (row: Answer) => HTMLElement]} AnswerColumn */

const STATE_MEANINGS = new Map([
  ["running", "on a CPU"],
  ["queued", "could run, but its CPU is busy"],
  ["throttled", "could run, but is over its CPU limit"],
  ["sleep", "for a time or a signal"],
  ["lock", "for a lock or a condition"],
  ["disk", "for block I/O"],
  ["network", "on a socket"],
  ["poll", "in epoll_wait, poll or select"],
  ["child", "for a child process"],
  ["stopped", "by a signal or a debugger"],
  ["other", "for a pipe, a terminal or anything else"],
]);

/** Sums the times of those that are otherwise equal, and gives the heaviest first.
 * @param {Wait[]} waits @param {(wait: Wait) => Partial<Answer>} rowOf @returns {Answer[]} */
function sumRows(waits, rowOf) {
  /** @type {Map<string, [Answer, Set<string>]>} */
  const rows = new Map();
  for (const wait of waits) {
    const row = { fn: "", name: "", detail: "", state: wait.state, ...rowOf(wait), time: 0, threads: 0 };
    const key = JSON.stringify(Object.values(row));
    const [sum, threads] = rows.get(key) || [row, new Set()];
    rows.set(key, [sum, threads]);
    sum.time += wait.time;
    if (wait.tid) sum.threads = threads.add(wait.who).size;
  }
  return [...rows].sort(([p, [a]], [q, [b]]) => b.time - a.time || (p < q ? -1 : 1)).map(([, [row]]) => row);
}

/** Each with the state and the function in which it was longest.
 * @param {Wait[]} waits */
function sumThreads(waits) {
  /** @type {Map<string, Answer>} */
  const threads = new Map();
  const known = new Map(waits.map((wait) => [wait.who, wait]));
  for (const place of sumRows(waits, ({ fn, who }) => ({ fn, name: who }))) {
    const { thread, tid } = known.get(place.name) || waits[0];
    const row = threads.get(place.name) || { ...place, name: thread, detail: tid, time: 0 };
    threads.set(place.name, row);
    row.time += place.time;
  }
  return [...threads.values()].sort((a, b) => b.time - a.time);
}

/** Those that the filters and the range leave. The order of a context is put_contexts()'s.
 * @returns {Wait[]} */
function chosenWaits() {
  const { ofContext } = chosen();
  return profile.contexts.flatMap((context, index) => {
    if (!ofContext[index]) return [];
    const { process, host, state, pid } = profile.labels[index];
    const [thread, tid, fn, name, detail, idle] = context.slice(-6);
    const who = `${host} ${pid} ${tid}`;
    return [{ time: ofContext[index], process, state, who, thread, tid, fn, name, detail, idle }];
  });
}

/** @returns {Answers} */
function sumAnswers() {
  const waits = chosenWaits();
  const idle = waits.filter((wait) => wait.idle);
  const busy = waits.filter((wait) => !wait.idle);
  /** @param {Wait[]} some */
  const timeOf = (some) => some.reduce((sum, wait) => sum + wait.time, 0);
  return {
    total: timeOf(waits),
    idle: timeOf(idle),
    threadCount: new Set(waits.filter((wait) => wait.tid).map((wait) => wait.who)).size,
    states: sumRows(busy, () => ({})).filter((row) => row.state),
    functions: sumRows(busy, ({ fn }) => ({ fn })),
    wakers: sumRows(busy, ({ fn, name, detail }) => ({ fn, name, detail })).filter((row) => row.name),
    threads: sumThreads(busy.filter((wait) => wait.tid)),
    pools: sumRows(idle, ({ fn, process }) => ({ fn, name: process })),
  };
}

/** The flame graph of a row's stacks, under the same filters.
 * @param {Partial<typeof state>} view */
function graphOf(view) {
  const cleared = ["zoom", "within", "search", "fn"].map((key) => [key, ""]);
  return { ...Object.fromEntries(cleared), tab: "flame", ...view };
}

/** @param {Answer} row */
function stateCell(row) {
  return titled(make("td.state", row.state), STATE_MEANINGS.get(row.state) || "");
}

/** @param {Answer} row */
function ownCell(row) {
  if (!row.fn) return make("td.name.dim", "[unknown]");
  const named = namesakes().get(row.fn) || [];
  const fn = named.length === 1 ? String(named[0]) : "";
  const view = graphOf({ state: row.state, search: searchFor(row.fn), fn });
  return linkCell(fitName(row.fn, CELL_LETTERS), row.fn, view);
}

/** @param {Answer} row */
function wakerCell({ name, detail }) {
  const note = make("span.dim", detail ? ` in ${name}` : name);
  return titled(make("td.name", fitName(detail, CELL_LETTERS), note), `${detail}\n${name}`.trim());
}

const knownThreads = derived([], () => new Set(labelValues("thread")));

/** @param {Answer} row */
function threadCell({ name, detail }) {
  const thread = spellThread(name, detail);
  return knownThreads().has(thread) ? linkCell(thread, thread, graphOf({ thread })) : make("td.name", thread);
}

/** @param {string} title @param {Answer[]} rows @param {number} whole @param {AnswerColumn[]} columns */
function answerCard(title, rows, whole, ...columns) {
  const headings = columns.map(([heading]) => make("th", heading));
  return (
    rows.length > 0 &&
    tableCard(title, [make("th.number", "Share"), make("th.number", "Time"), ...headings], rows, (row) => [
      shareCell(row.time, whole),
      make("td.number", spellCell(row.time)),
      ...columns.map(([, cell]) => cell(row)),
    ])
  );
}

/** @param {Answers} answers */
function waitsLead({ total, idle, threadCount }) {
  return make(
    "p.lead",
    make("b", spellTotal(total)),
    threadCount > 1 ? `, summed over ${counted(threadCount, "thread")}.` : ".",
    idle > 0 &&
      ` Of that, ${spellCell(idle)} are of idle threads, which stand apart. Shares are of the rest.`,
    Boolean(comparedRanges()) && " This tab shows only the later of the two ranges.",
  );
}

const showWaits = derived(FILTERS, () => {
  const answers = sumAnswers();
  const busy = answers.total - answers.idle;
  /** @type {AnswerColumn} */
  const inState = ["State", stateCell];
  fill(
    "waits",
    waitsLead(answers),
    answerCard("States", answers.states, busy, [
      "State",
      (row) => linkCell(row.state, "", graphOf({ state: row.state }), STATE_MEANINGS.get(row.state)),
    ]),
    answerCard("Own functions", answers.functions, busy, inState, ["Function", ownCell]),
    answerCard("Wakers", answers.wakers, busy, inState, ["Waiter", ownCell], ["Woken by", wakerCell]),
    answerCard("Threads", answers.threads, busy, ["Thread", threadCell], inState, ["Longest in", ownCell]),
    answerCard(
      "Idle threads",
      answers.pools,
      answers.idle,
      ["Threads", (row) => make("td.number", row.threads ? spellCount(row.threads) : "")],
      ["Of process", (row) => titled(make("td.name", row.name), row.name)],
      inState,
      ["Idle in", ownCell],
    ),
  );
});
