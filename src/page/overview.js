// The overview: cards for the run, its quality, and where the samples fell.

const CARD_ROWS = 12;

/** @param {string} title @param {Child[]} children */
function makeCard(title, ...children) {
  const card = make("div.card", make("h2", title), ...children);
  card.dataset.card = title;
  return card;
}

/** @param {string[][]} facts those without a value are left out */
function factList(facts) {
  const known = facts.filter(([, value]) => value);
  return make(
    "dl",
    ...known.flatMap(([key, value]) => [make("dt", key[0].toUpperCase() + key.slice(1)), make("dd", value)]),
  );
}

function runCard() {
  const { duration } = chosen();
  return makeCard(
    "Run",
    factList([
      ["host", spellSome(labelValues("host"))],
      ...commentFacts(),
      ["time", spellWhen()],
      ["duration", duration ? spellDuration(duration) : ""],
      [profile.isWeighed ? "event" : "rate", spellRate()],
      ["total", spellTotal()],
      ["threads", spellWaiters()],
      ["busy", spellBusy()],
    ]),
  );
}

function qualityCard() {
  const { truncated, unnamed, kernel, lineless } = quality();
  const hasBinaries = profile.binaries.some(([path, id]) => path.includes("/") || id);
  /** @param {number} now */
  const spell = (now) => spellCost({ now, before: 0 });
  const advice = [
    profile.lost > 0 &&
      `Lost ${profile.lostUnit} are not in any figure.${profile.isWeighed ? "" : " A lower -F loses fewer."}`,
    truncated > 0 && "A truncated stack lacks its outermost frames. record --stats gives the causes.",
    unnamed > 0 && "Unnamed code has no symbol. Its debug package, --debug-dir or --debuginfod can name it.",
    hasBinaries &&
      lineless > 0 &&
      `${spellShare(lineless)} is in code without source lines. Those need -g or a debug file, and no --no-inline.`,
    !hasBinaries &&
      !profile.duration &&
      "The input has only names. A .pb.gz from stacktally record adds binaries, source lines, disassembly and times.",
  ];
  const facts = factList([
    [
      "lost",
      hasBinaries || profile.duration || profile.lost
        ? counted(profile.lost, profile.lostUnit.slice(0, -1))
        : "unknown",
    ],
    ["truncated", spell(truncated)],
    ["unnamed", spell(unnamed)],
    ["in the kernel", hasBinaries || kernel ? spell(kernel) : ""],
  ]);
  return makeCard("Quality", facts, ...advice.map((text) => text && make("p.dim", text)));
}

/** @template Row
 * @param {string} title @param {HTMLElement[]} headings @param {Row[]} entries @param {(row: Row) => HTMLElement[]} cells */
function tableCard(title, headings, entries, cells) {
  /** @param {number} limit */
  const table = (limit) =>
    makeTable(
      "table",
      headings,
      entries.slice(0, limit).map((entry) => make("tr", ...cells(entry))),
    );
  const more = makeButton("button.link.dim", `all ${spellCount(entries.length)}`, () =>
    card.replaceChildren(make("h2", title), table(Infinity)),
  );
  const card = makeCard(title, table(CARD_ROWS), entries.length > CARD_ROWS && more);
  return card;
}

/** @template Key
 * @param {string} title @param {[Key, number][]} entries with their samples @param {(key: Key) => HTMLElement} cell */
function shareCard(title, entries, cell) {
  const headings = [make("th.number", "Share"), make("th.number", amountTitle()), make("th")];
  return tableCard(title, headings, entries, ([key, count]) => [
    shareCell(count),
    make("td.number.dim", spellCell(count)),
    cell(key),
  ]);
}

/** @param {string} text @param {string} title @param {Partial<typeof state>} view */
function linkCell(text, title, view, note = "") {
  return titled(
    make(
      "td.name",
      make(
        "div",
        makeButton("button.link", text, () => change(view)),
        note !== "" && make("span.dim", ` ${note}`),
      ),
    ),
    title,
  );
}

/** For each value of a label, the ids of the processes that have samples under it.
 * @param {Label} label */
function processesBy(label) {
  /** @type {Map<string, Set<string>>} */
  const processes = new Map();
  profile.labels.forEach(({ host, pid }, context) => {
    const value = labelOf(context, label);
    if (pid && chosen().ofContext[context])
      processes.set(value, (processes.get(value) || new Set()).add(`${host} ${pid}`));
  });
  return processes;
}

/** @param {string} title @param {Label} label */
function labelCard(title, label) {
  const processes = label === "thread" || label === "state" ? null : processesBy(label);
  return shareCard(title, labelShares(label), (value) => {
    const count = processes?.get(value)?.size;
    const note = count ? `${spellCount(count)} process${count > 1 ? "es" : ""}` : "";
    return linkCell(spellLabel(value), value, { [label]: value, tab: "flame", zoom: "", within: "" }, note);
  });
}

function binaryCard() {
  return shareCard("Binaries", binaryShares(), (binary) => {
    const [path, id] = profile.binaries[binary];
    const view = { binary: String(binary), tab: "functions" };
    return linkCell(baseName(path) || "[no file]", id ? `${path}\nbuild id ${id}` : path, view);
  });
}

function functionCard() {
  const { now } = chosen().self;
  const heaviest = [...now.entries()]
    .filter(([fn, count]) => count && isFunction(fn))
    .sort((a, b) => b[1] - a[1]);
  return shareCard("Functions, by self", heaviest.slice(0, CARD_ROWS), (fn) =>
    functionCell(fn, CALL_LETTERS),
  );
}

/** @param {Comparison} diff */
function diffCards({ sides, unit, rows: limit }) {
  const { self } = chosen();
  const scale =
    spellMeasure(unit) + (unit ? "" : ", so untouched code appears to grow when other code shrinks");
  /** @param {string} title @param {number} sign */
  const movers = (title, sign) => {
    const size = (/** @type {number} */ fn) => sign * (self.now[fn] - self.before[fn]);
    const functions = [...self.now.keys()]
      .filter((fn) => isFunction(fn) && size(fn) > 0)
      .sort((a, b) => size(b) - size(a));
    const rows = functions
      .slice(0, limit || CARD_ROWS)
      .map((fn) =>
        make("tr", changeCell(costAt(self, fn), isSignificant(fn, "self")), functionCell(fn, CALL_LETTERS)),
      );
    return makeCard(title, makeTable("table", [make("th.number", "Self"), make("th")], rows));
  };
  const facts = sides.map((side, i) => [i ? "after" : "before", `${side.name}: ${spellSideOfDiff(side)}`]);
  return [
    makeCard("Comparison", factList([...facts, ["measured", scale]])),
    movers("Grew most", 1),
    movers("Shrank most", -1),
  ];
}

const showOverview = derived([...FILTERS, "theme"], () => {
  const diff = comparison();
  if (diff) {
    fill("overview", serviceChanges().length > 0 && serviceChangeCard(), ...diffCards(diff));
    return;
  }
  const hosts = labelValues("host").length;
  // The tab of waits has the states and threads.
  const answered = profile.answers;
  fill(
    "overview",
    runCard(),
    qualityCard(),
    !answered && labelValues("state").length > 0 && labelCard("States", "state"),
    labelValues("service").length > 0 && labelCard("Services", "service"),
    labelCard("Processes", "process"),
    !answered && labelValues("thread").length > 0 && labelCard("Threads", "thread"),
    binaryCard(),
    functionCard(),
    hosts + labelValues("container").length > 0 && labelCard("Containers", "container"),
    hosts > 1 && labelCard("Hosts", "host"),
  );
});
