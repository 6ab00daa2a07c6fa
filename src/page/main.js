// Puts the parts together.

const TABS = ["waits", "flame", "functions", "overview"];
const widthChoice = /** @type {HTMLSelectElement} */ (byId("width"));

/** Those that this profile has. It opens at the first. */
function ownTabs() {
  return TABS.slice(profile.answers ? 0 : 1);
}

function currentTab() {
  return ownTabs().includes(state.tab) ? state.tab : ownTabs()[0];
}

/** @param {string} tab */
function openTab(tab) {
  change({ tab: tab === ownTabs()[0] ? "" : tab });
}

/** What a part of the view leaves out, or "" if nothing.
 * @param {StateKey} key */
function spellFilter(key) {
  if (key === "range" || key === "pinned") {
    const range = rangeFrom(state[key]);
    const ranges = comparedRanges();
    const role = ranges
      ? String(ranges[0]) === String(range)
        ? "before "
        : "after "
      : key === "pinned"
        ? "compare with "
        : "";
    return range ? role + spellRange(range) : "";
  }
  if (key === "within") {
    const fn = withinPath().pop();
    return fn === undefined || currentTab() !== "flame" ? "" : `within ${fitName(nameOf(fn), CALL_LETTERS)}`;
  }
  if (key === "binary")
    return chosenBinary() < 0 || currentTab() !== "functions"
      ? ""
      : `binary ${baseName(profile.binaries[chosenBinary()][0]) || "[no file]"}`;
  return state[key] && `${key} ${spellLabel(state[key])}`;
}

function showChips() {
  /** @type {StateKey[]} */
  const keys = [...LABELS, "pinned", "range", "within", "binary"];
  const chips = keys.filter(spellFilter).map((key) =>
    titled(
      makeButton("button", `${spellFilter(key)} ×`, () => change({ [key]: "" })),
      "Remove this filter",
    ),
  );
  fill("chips", ...chips);
}

const showTheme = derived(["theme"], () => {
  document.documentElement.classList.toggle("dark", isDark());
});

function render() {
  const tab = currentTab();
  const detailed = wantsDetail(tab) && chosenFunction() >= 0;
  showTheme();
  showLegend();
  hideTooltip();
  for (const name of TABS) byId(name).hidden = name !== tab;
  for (const button of document.querySelectorAll("[data-tab]")) {
    button.setAttribute("aria-selected", String(button.getAttribute("data-tab") === tab));
  }
  byId("detail").hidden = byId("splitter").hidden = !detailed;
  byId("details").setAttribute("aria-pressed", String(detailed));
  byId("width-label").hidden = !comparison();
  widthChoice.value = state.width;
  showSummary();
  showChips();
  showSearch();
  if (profile.slices.length) showTimeline();
  if (detailed) showDetail();
  if (tab === "flame") showFlame();
  else if (tab === "functions") showTable();
  else if (tab === "waits") showWaits();
  else showOverview();
}

function toggleTheme() {
  change({ theme: isDark() ? "light" : "dark" }, true);
}

function showHelp() {
  /** @type {HTMLDialogElement} */ (byId("help")).showModal();
}

/** @type {Map<string, () => void>} */
const KEYS = new Map([
  ["/", () => searchBox.select()],
  ["n", () => zoomToMatch(1)],
  ["N", () => zoomToMatch(-1)],
  ["i", invertFlame],
  ["d", toggleDetail],
  ["r", () => timeline.canvas.focus()],
  ["t", toggleTheme],
  ["?", showHelp],
  ["0", resetZoom],
  ["w", () => profile.answers && openTab("waits")],
  ["1", () => openTab("flame")],
  ["2", () => openTab("functions")],
  ["3", () => openTab("overview")],
  ["Escape", () => (state.search ? change({ search: "" }, true) : resetZoom())],
]);

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key, target } = event;
  const action = KEYS.get(key);
  if (event.ctrlKey || event.metaKey || event.altKey || byId("help").hasAttribute("open")) return;
  // Enter takes the focus from the box, and pressed again it still means the next match.
  if (target === searchBox || (key === "Enter" && state.search && target === document.body)) {
    if (key === "Enter") zoomToMatch(event.shiftKey ? -1 : 1);
    if (key === "Escape") change({ search: "" }, true);
    if (key === "Enter" || key === "Escape") searchBox.blur();
    return;
  }
  if (target instanceof HTMLSelectElement || (target instanceof HTMLButtonElement && key === "Enter")) return;
  if (action) action();
  else if (currentTab() === "flame" && flameKey(key)) flame.canvas.focus({ preventScroll: true });
  else return;
  event.preventDefault();
}

function wirePage() {
  const binaryChoice = /** @type {HTMLSelectElement} */ (byId("binary"));
  for (const button of document.querySelectorAll("[data-tab]")) {
    button.addEventListener("click", () => openTab(button.getAttribute("data-tab") || ""));
  }
  byId("waits-tab").hidden = !profile.answers;
  widthChoice.addEventListener("change", () => change({ width: widthChoice.value }));
  binaryChoice.addEventListener("change", () => change({ binary: binaryChoice.value }));
  byId("theme").addEventListener("click", toggleTheme);
  byId("details").addEventListener("click", toggleDetail);
  byId("help-button").addEventListener("click", showHelp);
  document.addEventListener("keydown", onKey);
  addEventListener("popstate", onHistory);
}

async function start() {
  readState();
  profile = await readProfile();
  wirePage();
  wireSearch();
  wireFlame();
  wireListings();
  wireSplitter();
  if (profile.slices.length) wireTimeline();
  change({}, true);
  document.body.dataset.ready = "";
}

start().catch((error) => {
  fill("title", "This report cannot be shown");
  fill("summary", `${error}. It needs a browser of 2023 or later, and the whole file.`);
  throw error;
});
