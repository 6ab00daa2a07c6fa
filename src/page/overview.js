// What was recorded, how well, and where the samples fell.

const CARD_ROWS = 12;

/** The comments of the form "key: value", and the rest under "note".
 * @returns {string[][]} */
function commentFacts() {
  return profile.comments
    .filter((comment) => !SLICE_COMMENT.test(comment))
    .map((comment) => (/^([a-z]{1,20}): (.*)$/.exec(comment) || ["", "note", comment]).slice(1));
}

/** The values of a label with their samples, the heaviest first.
 * @param {number} label */
function labelShares(label) {
  /** @type {Map<string, number>} */
  const shares = new Map();
  chosen().ofContext.forEach((count, context) => {
    if (count) shares.set(labelOf(context, label), (shares.get(labelOf(context, label)) || 0) + count);
  });
  return [...shares].sort((a, b) => b[1] - a[1]);
}

/** @param {number} label */
function labelValues(label) {
  return [...new Set(profile.contexts.map((context) => context[label]))].filter(Boolean);
}

/** @param {string[]} names */
function spellSome(names) {
  return names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${spellCount(names.length - 3)} more` : "");
}

function reportTitle() {
  if (profile.diff) return profile.diff.sides.map((side) => baseName(side.name)).join(" → ");
  const command = commentFacts().find(([key]) => key === "command");
  return command ? command[1] : spellSome(labelShares(0).map(([name]) => name)) || "An empty profile";
}

const quality = derived(FILTERS, () => {
  const { count, starts, places } = profile.stacks;
  const { now } = chosen().ofStack;
  const sums = { truncated: 0, unnamed: 0, kernel: 0, lineless: 0 };
  profile.functions.forEach(([name], fn) => {
    if (name === "[truncated]") sums.truncated += chosen().total.now[fn];
  });
  const innermost = new Float64Array(profile.places.length);
  const running = new Float64Array(profile.places.length);
  for (let stack = 0; stack < count; stack++) {
    innermost[places[starts[stack + 1] - 1]] += now[stack];
    running[places[leafStep(stack)]] += now[stack];
  }
  profile.places.forEach(([fn, kind, , line], place) => {
    if (kind === KIND.kernel) sums.kernel += running[place];
    if (kind === KIND.user && !line) sums.lineless += innermost[place];
    if (running[place] && kind !== KIND.mark && kind !== KIND.group && /^\[.*\]$/.test(nameOf(fn)))
      sums.unnamed += running[place];
  });
  return sums;
});

function spellRate() {
  if (profile.isWeighed) return profile.event;
  if (!profile.event || profile.unit !== "samples") return "";
  if (profile.periodUnit === "nanoseconds")
    return `${profile.event} at ${spellCount(1e9 / profile.period)} Hz`;
  return `every ${spellCount(profile.period)} ${profile.event}`;
}

function spellWhen() {
  const range = chosenRange();
  if (range) return spellSpan(profile.slices[range[0]].start, profile.slices[range[1]].end);
  if (profile.slices.length) return spellSpan(wholeSpan().start, wholeSpan().end);
  return profile.start ? `${spellTime(profile.start)} UTC` : "";
}

function spellBusy() {
  const idle = labelShares(0).find(([name]) => name === "swapper");
  return spellCores(chosen().all.now - (idle ? idle[1] : 0));
}

/** @param {Side} side */
function spellSideOfDiff({ samples, weight, duration, total }) {
  const cores = profile.diff && profile.diff.inCores ? `, ${spellSide(total)} cores` : "";
  const amount = profile.isWeighed ? spellSamples(weight) : counted(samples, "sample");
  return amount + (duration ? ` in ${spellDuration(duration)}` : "") + cores;
}

function summaryParts() {
  if (profile.diff)
    return profile.diff.sides.map((side, i) => `${i ? "after" : "before"}: ${spellSideOfDiff(side)}`);
  const { all, duration } = chosen();
  const { truncated, unnamed } = quality();
  return [
    spellSamples(all.now) + (duration ? ` in ${spellDuration(duration)}` : ""),
    spellRate(),
    spellBusy(),
    spellWhen(),
    profile.lost ? `${spellCount(profile.lost)} lost` : "",
    truncated ? `${spellShare(truncated)} truncated` : "",
    unnamed ? `${spellShare(unnamed)} unnamed` : "",
  ];
}

const showSummary = derived(FILTERS, () => {
  document.title = `${reportTitle().slice(0, 100)} – stacktally`;
  fill("title", reportTitle());
  fill("summary", ...summaryParts().map((part) => part !== "" && make("span", part)));
});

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
  const { all, duration } = chosen();
  return makeCard(
    "Run",
    factList([
      ["host", spellSome(labelValues(2))],
      ...commentFacts(),
      ["time", spellWhen()],
      ["duration", duration ? spellDuration(duration) : ""],
      [profile.isWeighed ? "event" : "rate", spellRate()],
      ["total", spellSamples(all.now)],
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
      `${spellShare(lineless)} of the ${profile.isWeighed ? profile.unit : "samples"} have no source line. They need -g or a debug file, and no --no-inline.`,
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

/** @param {string} title @param {[HTMLElement, number][]} entries each a name's cell and its samples */
function shareCard(title, entries) {
  const headings = [make("th.number", "Share"), make("th.number", amountTitle()), make("th")];
  /** @param {number} limit */
  const table = (limit) =>
    makeTable(
      "table",
      headings,
      entries
        .slice(0, limit)
        .map(([cell, count]) => make("tr", shareCell(count), make("td.number.dim", spellCell(count)), cell)),
    );
  const more = makeButton("button.link.dim", `all ${spellCount(entries.length)}`, () =>
    card.replaceChildren(make("h2", title), table(Infinity)),
  );
  const card = makeCard(title, table(CARD_ROWS), entries.length > CARD_ROWS && more);
  return card;
}

/** @param {string} text @param {string} title @param {Partial<typeof state>} view */
function linkCell(text, title, view) {
  return titled(
    make(
      "td.name",
      makeButton("button.link", text, () => change(view)),
    ),
    title,
  );
}

/** @param {string} title @param {number} label */
function labelCard(title, label) {
  return shareCard(
    title,
    labelShares(label).map(([value, count]) => [
      linkCell(value, value, { [LABELS[label]]: value, tab: "", zoom: "" }),
      count,
    ]),
  );
}

function binaryCard() {
  return shareCard(
    "Binaries",
    binaryShares().map(([binary, count]) => {
      const [path, id] = profile.binaries[binary];
      const view = { binary: String(binary), tab: "functions" };
      return [linkCell(baseName(path) || "[no file]", id ? `${path}\nbuild id ${id}` : path, view), count];
    }),
  );
}

function functionCard() {
  const { now } = chosen().self;
  const heaviest = [...now.keys()].filter((fn) => now[fn] && isFunction(fn)).sort((a, b) => now[b] - now[a]);
  return shareCard(
    "Functions, by self",
    heaviest.slice(0, CARD_ROWS).map((fn) => [functionCell(fn), now[fn]]),
  );
}

/** @param {NonNullable<Profile["diff"]>} diff */
function diffCards({ sides, inCores, significant }) {
  const { self } = chosen();
  const scale = inCores ? "in cores" : "by share, so untouched code appears to grow when other code shrinks";
  /** @param {string} title @param {number} sign */
  const movers = (title, sign) => {
    const size = (/** @type {number} */ fn) => sign * (self.now[fn] - self.before[fn]);
    const functions = [...self.now.keys()]
      .filter((fn) => isFunction(fn) && size(fn) > 0)
      .sort((a, b) => size(b) - size(a));
    const rows = functions
      .slice(0, CARD_ROWS)
      .map((fn) => make("tr", changeCell(costAt(self, fn), Boolean(significant[fn] & 1)), functionCell(fn)));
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
  if (profile.diff) {
    fill("overview", ...diffCards(profile.diff));
    return;
  }
  fill(
    "overview",
    runCard(),
    qualityCard(),
    labelCard("Processes", 0),
    binaryCard(),
    functionCard(),
    labelValues(2).length + labelValues(1).length > 0 && labelCard("Containers", 1),
    labelValues(2).length > 1 && labelCard("Hosts", 2),
  );
});
