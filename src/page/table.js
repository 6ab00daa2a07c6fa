// The table of functions.

const TABLE_ROWS = 200; // at first, and with each "more"
const CELL_LETTERS = 70;

/**
 * @typedef {object} Column
 * @property {string} key in the address
 * @property {string} title
 * @property {boolean} [isMinor] a narrow window does without it
 * @property {(fn: number) => number | string} value numbers sort downwards, and text upwards
 * @property {(fn: number) => HTMLElement} cell
 */

/** The functions that have each name. */
const namesakes = derived([], () => {
  /** @type {Map<string, number[]>} */
  const named = new Map();
  profile.functions.forEach(([name], fn) => {
    if (isFunction(fn) && !named.get(name)?.push(fn)) named.set(name, [fn]);
  });
  return named;
});

/** What tells a function from others of its name: the shortest end of its path that does. Or "".
 * @param {number} fn */
function distinctionOf(fn) {
  /** @param {number} each */
  const origin = (each) => declarationOf(each) || binaryOf(each);
  const others = (namesakes().get(nameOf(fn)) || []).filter((each) => each !== fn).map(origin);
  if (!others.length) return "";
  const parts = origin(fn).split("/");
  let end = parts.pop() || "";
  while (parts.length && others.some((other) => other.endsWith(`/${end}`))) end = `${parts.pop()}/${end}`;
  return others.includes(origin(fn)) ? baseName(binaryOf(fn)) : end;
}

/** @param {number} fn */
function functionCell(fn, letters = CELL_LETTERS) {
  const name = fitName(nameOf(fn), letters);
  const link = makeButton(
    methodOf(name) === name ? "button.link" : "button.link.scoped",
    make("bdi", name),
    () => showFunction(fn),
  );
  const distinction = distinctionOf(fn);
  const swatch = makeSwatch(kindColour(profile.functions[fn][2]));
  return titled(
    make(
      "td.name",
      make(
        "div",
        swatch,
        isFunction(fn) ? link : name,
        distinction !== "" && make("span.dim", ` ${distinction}`),
      ),
    ),
    `${fitName(nameOf(fn), 1000)}\n${declarationOf(fn)}`.trim(),
  );
}

/** @param {number} fn */
function showFunction(fn) {
  change({ fn: String(fn), detail: "", tab: state.tab === "overview" ? "functions" : state.tab });
}

/** @param {Cost} cost @param {boolean} significant */
function changeCell(cost, significant) {
  if (!significant) return make("td.number.dim", spellChange(cost));
  return titled(
    make(`td.number.${cost.now > cost.before ? "grew" : "shrank"}`, spellChange(cost)),
    "beyond sampling error",
  );
}

/** @param {"self" | "total"} which @returns {Column[]} */
function costColumns(which) {
  const { now, before } = chosen()[which];
  const title = which === "self" ? "Self" : "Total";
  const diff = comparison();
  /** @param {string} key @param {string} heading @param {Float64Array} values @param {(value: number) => string} spell */
  const plain = (key, heading, values, spell) => ({
    key: `${which}-${key}`,
    title: heading,
    isMinor: true,
    value: (/** @type {number} */ fn) => values[fn],
    cell: (/** @type {number} */ fn) => make(diff ? "td.number" : "td.number.dim", spell(values[fn])),
  });
  if (!diff) {
    return [
      { key: which, title, value: (fn) => now[fn], cell: (fn) => shareCell(now[fn]) },
      plain("count", amountTitle(), now, spellCell),
    ];
  }
  return [
    plain("before", `${title} before`, before, spellSide),
    plain("after", "after", now, spellSide),
    {
      key: which,
      title: "change",
      value: (fn) => Math.abs(now[fn] - before[fn]),
      cell: (fn) => changeCell(costAt(chosen()[which], fn), isSignificant(fn, which)),
    },
  ];
}

/** @param {number} fn */
function fateOf(fn) {
  const { now, before } = costAt(chosen().total, fn);
  return now && before ? "" : now ? "new" : "gone";
}

/** @returns {Column[]} */
function tableColumns() {
  /** @type {Column} */
  const fate = {
    key: "fate",
    title: "Status",
    isMinor: true,
    value: (fn) => fateOf(fn) || "~",
    cell: (fn) => make("td.number", fateOf(fn)),
  };
  return [
    ...costColumns("self"),
    ...costColumns("total"),
    ...(comparison() ? [fate] : []),
    { key: "name", title: "Function", value: nameOf, cell: (fn) => functionCell(fn) },
    {
      key: "binary",
      title: "Binary",
      isMinor: true,
      value: (fn) => baseName(binaryOf(fn)),
      cell: (fn) => titled(make("td.name.binary.dim", baseName(binaryOf(fn))), binaryOf(fn)),
    },
  ];
}

/** Each binary with the samples that were running in it, the heaviest first. */
const binaryShares = derived(FILTERS, () => {
  const { self, total } = chosen();
  /** @type {Map<number, number>} */
  const shares = new Map();
  profile.functions.forEach(([, binary], fn) => {
    if (isFunction(fn) && total.now[fn] + total.before[fn])
      shares.set(binary, (shares.get(binary) || 0) + self.now[fn]);
  });
  return [...shares].sort((a, b) => b[1] - a[1]);
});

/** Or -1 for all. */
function chosenBinary() {
  return indexFrom(state.binary, profile.binaries.length);
}

function showBinaryChoice() {
  const select = /** @type {HTMLSelectElement} */ (byId("binary"));
  select.replaceChildren(new Option("all", ""));
  for (const binary of new Set([...binaryShares().map(([each]) => each), chosenBinary()]))
    if (binary >= 0) select.append(new Option(profile.binaries[binary][0] || "[no file]", String(binary)));
  select.value = chosenBinary() < 0 ? "" : state.binary;
}

/** @param {Column} column @param {Column} sorted @param {boolean} reversed */
function sortHeading(column, sorted, reversed) {
  const upwards = ["name", "binary", "fate"].includes(column.key) !== reversed;
  const title = column.title + (column !== sorted ? "" : upwards ? " ▴" : " ▾");
  const sort = (column === sorted && !reversed ? "-" : "") + column.key;
  const heading = make(
    ["name", "binary"].includes(column.key) ? "th" : "th.number",
    makeButton("button.link", title, () => change({ sort }, true)),
  );
  heading.dataset.key = column.key;
  if (column === sorted) heading.setAttribute("aria-sort", upwards ? "ascending" : "descending");
  return heading;
}

/** @param {Column} column @param {boolean} reversed */
function listedFunctions(column, reversed) {
  const { total } = chosen();
  const found = matches();
  const binary = chosenBinary();
  const values = profile.functions.map((_, fn) => column.value(fn));
  /** @param {number} a @param {number} b */
  const compare = (a, b) => {
    const [x, y] = [values[a], values[b]];
    return typeof x === "string" ? compareText(x, String(y)) : Number(y) - x;
  };
  return [...profile.functions.keys()]
    .filter((fn) => isFunction(fn) && total.now[fn] + total.before[fn] > 0)
    .filter((fn) => (!found || found.functions[fn]) && (binary < 0 || profile.functions[fn][1] === binary))
    .sort((a, b) => (reversed ? compare(b, a) : compare(a, b)) || total.now[b] - total.now[a]);
}

/** @param {number} limit */
function fillTable(limit) {
  const columns = tableColumns();
  const reversed = state.sort.startsWith("-");
  const key = state.sort.slice(Number(reversed));
  const sorted =
    columns.find((column) => column.key === key) || columns.filter((column) => column.key === "self")[0];
  const functions = listedFunctions(sorted, reversed);
  const rows = functions.slice(0, limit).map((fn) => {
    const row = make("tr", ...columns.map((column) => column.cell(fn)));
    row.dataset.fn = String(fn);
    row.addEventListener("click", () => showFunction(fn));
    return row;
  });
  const more = makeButton("button", `Show more of the ${spellCount(functions.length)}`, () =>
    fillTable(limit + 5 * TABLE_ROWS),
  );
  const headings = columns.map((column) => sortHeading(column, sorted, reversed));
  for (const cells of [headings, ...rows.map((row) => [...row.children])])
    cells.forEach((cell, i) => cell.classList.toggle("minor", Boolean(columns[i].isMinor)));
  const unit = comparison()
    ? `, ${spellMeasure(comparison()?.unit)}. A change in colour is beyond sampling error.`
    : "";
  fill("table", makeTable("table", headings, rows), functions.length > limit && make("p.note", more));
  fill("table-note", counted(functions.length, "function") + unit);
  markChosenRow();
}

function markChosenRow() {
  for (const row of byId("table").querySelectorAll("tr"))
    row.classList.toggle("chosen", row.dataset.fn === String(chosenFunction()));
}

const refillTable = derived([...FILTERS, "search", "binary", "sort", "theme"], () => {
  showBinaryChoice();
  fillTable(comparison()?.rows || TABLE_ROWS);
  byId("table").scrollTop = 0;
});

function showTable() {
  refillTable();
  markChosenRow();
}
