// What a profile of waits leads with. src/profile/answers.c has worked it out, for the whole profile.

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

/** The flame graph of a row's stacks, whatever was chosen before.
 * @param {Partial<typeof state>} view */
function graphOf(view) {
  const cleared = [...FILTERS, "zoom", "within", "search", "fn"].map((key) => [key, ""]);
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
    isFiltered() && make("b", " This tab shows the whole profile, whatever the range and the filters."),
  );
}

const showWaits = derived(FILTERS, () => {
  const { answers } = profile;
  if (!answers) return;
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
      ["Threads", (row) => make("td.number", spellCount(row.threads))],
      ["Of process", (row) => titled(make("td.name", row.name), row.name)],
      inState,
      ["Idle in", ownCell],
    ),
  );
});
