// A function's source lines and instructions, each with its share.

const HOT = 0.1; // of the function's samples
const MOST_LISTED = 5000;

/** @typedef {{self: number, total: number, visit: number}} LineCost */

/** @param {LineCost | undefined} cost @param {number} whole @param {string} place @param {Child} text */
function listingRow(cost, whole, place, text) {
  const { self, total } = cost || { self: 0, total: 0 };
  const shares = [self, total].map((part) =>
    part
      ? titled(
          make("td.number", spellShare(part)),
          `${spellSamples(part)}, ${spellShare(part, whole)} of the function`,
        )
      : make("td"),
  );
  const row = make(
    !total ? "tr" : total >= HOT * whole ? "tr.warm.hot" : "tr.warm",
    ...shares,
    make("td.number.dim", place),
    make("td", text),
  );
  if (total) row.style.setProperty("--warmth", String(0.05 + 0.4 * Math.sqrt(total / whole)));
  row.dataset.total = String(total);
  return row;
}

/** @param {string} text */
function remarkRow(text) {
  return make("tr", make("td"), make("td"), make("td"), make("td.dim", text));
}

/** @param {string} place @param {HTMLElement} title @param {HTMLElement[]} rows */
function listingTable(place, title, rows) {
  const headings = [make("th.number", "Self"), make("th.number", "Total"), make("th.number", place), title];
  return makeTable("table.listing", headings, rows);
}

/** A reason and its remedy as a sentence.
 * @param {string} what @param {string} why */
function lackNote(what, why) {
  return make("p.note", `No ${what}: ${why}.`);
}

/** @param {number} fn @param {number} file @param {Map<string, LineCost>} costs */
function fileListing(fn, file, costs) {
  const [path, trouble] = profile.files[file];
  const listing = profile.listingOf.get(fn);
  const excerpt = listing && listing.excerpts.find((each) => each[0] === file);
  const sampled = [...costs.keys()]
    .filter((key) => key.startsWith(`${file}:`))
    .map((key) => Number(key.split(":")[1]));
  const numbers = excerpt ? excerpt.slice(1) : sampled.sort((a, b) => a - b);
  const why =
    trouble || (excerpt ? "" : "only the heaviest functions have it; report --source RE adds others");
  const rows = numbers.slice(0, MOST_LISTED).flatMap((line, i) => {
    const key = `${file}:${line}`;
    const row = listingRow(
      costs.get(key),
      chosen().total.now[fn],
      String(line),
      profile.textOf.get(key) || "",
    );
    row.dataset.line = key;
    return i && !why && numbers[i - 1] + 1 < line ? [remarkRow("⋯"), row] : [row];
  });
  if (numbers.length > MOST_LISTED) rows.push(remarkRow("report --source RE lists the rest"));
  return make(
    "div",
    listingTable("Line", titled(make("th", baseName(path)), path), rows),
    why !== "" && lackNote(`source for ${path}`, why),
  );
}

/** @param {number} fn */
function whyNoLines(fn) {
  if (!chosen().total.now[fn]) return "it has no samples in the chosen range or filter";
  return profile.reasons[profile.functions[fn][5]] || "the chosen samples are on no known line";
}

/** @param {number} fn @param {Map<string, LineCost>} costs by "FILE:LINE" @returns {HTMLElement[]} */
function sourceListing(fn, costs) {
  const files = [...new Set([...costs.keys()].map((key) => Number(key.split(":")[0])))];
  return files.length
    ? files.map((file) => fileListing(fn, file, costs))
    : [lackNote("source", whyNoLines(fn))];
}

/** @param {HTMLElement} pane @param {HTMLElement} row */
function centre(pane, row) {
  pane.scrollTop +=
    row.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 2;
}

/** @param {Instruction} instruction @returns {Child} */
function instructionText([, text, , , target]) {
  if (target < 0) return text;
  const split = text.lastIndexOf(" ") + 1;
  const follow = () => markRows(`[data-index="${target}"]`, null);
  return make("span", text.slice(0, split), makeButton("button.link", text.slice(split), follow));
}

/** @param {Instruction[]} code @param {Map<number, LineCost>} costs @param {number} whole */
function codeRows(code, costs, whole) {
  const rows = [];
  // Where not all fit, those around the hottest are kept.
  const hottest = [...costs].reduce(
    (best, each) => (each[1].total > best[1] ? [each[0], each[1].total] : best),
    [0, 0],
  )[0];
  const first = Math.max(Math.min(hottest - MOST_LISTED / 2, code.length - MOST_LISTED), 0);
  for (let index = first, last = ""; index < Math.min(code.length, first + MOST_LISTED); index++) {
    const [address, , file, line, , afterGap] = code[index];
    const key = line && file >= 0 ? `${file}:${line}` : "";
    if (afterGap) rows.push(remarkRow("⋯"));
    if (key && key !== last) {
      rows.push(
        remarkRow(`; ${baseName(profile.files[file][0])}:${line}  ${(profile.textOf.get(key) || "").trim()}`),
      );
    }
    const row = listingRow(costs.get(index), whole, address, instructionText(code[index]));
    row.dataset.index = String(index);
    if (key) row.dataset.line = key;
    rows.push(row);
    last = key;
  }
  if (code.length > MOST_LISTED) rows.push(remarkRow("report --disasm RE lists the rest"));
  return rows;
}

/**
 * @param {number} fn @param {Map<number, LineCost>} costs by instruction
 * @param {Set<number>} hosts the functions that it is inlined into @returns {Child[]}
 */
function codeListing(fn, costs, hosts) {
  const listing = profile.listingOf.get(fn);
  const why = profile.reasons[profile.functions[fn][6]];
  const links = [...hosts].slice(0, 10).map((host) => make("tr", functionCell(host, CALL_LETTERS)));
  const inlined =
    links.length > 0 && makeTable("table", [make("th", "Its instructions are inlined into")], links);
  if (listing && listing.code.length) {
    return [
      listingTable(
        "Address",
        make("th", "Disassembly"),
        codeRows(listing.code, costs, chosen().total.now[fn]),
      ),
      inlined,
    ];
  }
  if (inlined && (!why || profile.functions[fn][2] === KIND.inlined)) return [inlined];
  return [
    lackNote("disassembly", why || "only the heaviest functions have it; report --disasm RE adds others"),
    inlined,
  ];
}

/** Marks rows in both listings and brings them into view.
 * @param {string} selector @param {HTMLElement | null} still */
function markRows(selector, still) {
  for (const pane of [byId("source"), byId("code")]) {
    for (const row of pane.querySelectorAll(".linked")) row.classList.remove("linked");
    for (const row of pane.querySelectorAll(selector)) row.classList.add("linked");
    if (pane !== still) centreHottest(pane, selector);
  }
}

/** @param {HTMLElement} pane @param {string} selector */
function centreHottest(pane, selector) {
  const rows = /** @type {HTMLElement[]} */ ([...pane.querySelectorAll(selector)]);
  if (rows.length)
    centre(
      pane,
      rows.reduce((a, b) => (Number(b.dataset.total) > Number(a.dataset.total) ? b : a)),
    );
}

function wireListings() {
  for (const pane of [byId("source"), byId("code")]) {
    pane.addEventListener("click", ({ target }) => {
      const row = target instanceof Element && target.closest("tr");
      if (row && row.dataset.line) markRows(`[data-line="${row.dataset.line}"]`, pane);
    });
  }
}
