// Puts the parts together.

const TABS = ["flame", "functions", "overview"];
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const widthChoice = /** @type {HTMLSelectElement} */ (byId("width"));

function currentTab() {
  return TABS.includes(state.tab) ? state.tab : "flame";
}

/** @param {string} tab */
function openTab(tab) {
  change({ tab: tab === "flame" ? "" : tab });
}

function showChips() {
  const chips = FILTERS.filter((key) => (key === "range" ? chosenRange() : state[key])).map((key) => {
    const text = key === "range" ? spellWhen() : `${key} ${state[key]}`;
    return titled(
      makeButton("button", `${text} ×`, () => change({ [key]: "" })),
      "Remove this filter",
    );
  });
  fill("chips", ...chips);
}

function showSearch() {
  const found = matches();
  if (searchBox.value !== state.search) searchBox.value = state.search;
  fill(
    "matched",
    found && (found.count ? `${counted(found.count, "function")}: ${spellCost(found.cost)}` : "no match"),
  );
}

const showTheme = derived(["theme"], () => {
  document.documentElement.classList.toggle("dark", isDark());
  showLegend();
});

function render() {
  const tab = currentTab();
  const detailed = wantsDetail(tab) && chosenFunction() >= 0;
  showTheme();
  for (const name of TABS) byId(name).hidden = name !== tab;
  for (const button of document.querySelectorAll("[data-tab]")) {
    button.setAttribute("aria-selected", String(button.getAttribute("data-tab") === tab));
  }
  byId("detail").hidden = byId("splitter").hidden = !detailed;
  byId("details").setAttribute("aria-pressed", String(detailed));
  widthChoice.value = state.width;
  showSummary();
  showChips();
  showSearch();
  if (profile.slices.length) showTimeline();
  if (detailed) showDetail();
  if (tab === "flame") showFlame();
  else if (tab === "functions") showTable();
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
  ["t", toggleTheme],
  ["?", showHelp],
  ["0", () => change({ zoom: "" })],
  ["1", () => openTab("flame")],
  ["2", () => openTab("functions")],
  ["3", () => openTab("overview")],
  ["Escape", () => change(state.search ? { search: "" } : { zoom: "" })],
]);

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key, target } = event;
  const action = KEYS.get(key);
  if (event.ctrlKey || event.metaKey || event.altKey || byId("help").hasAttribute("open")) return;
  if (target === searchBox) {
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
  searchBox.addEventListener("input", () => change({ search: searchBox.value }, true));
  widthChoice.addEventListener("change", () => change({ width: widthChoice.value }));
  binaryChoice.addEventListener("change", () => change({ binary: binaryChoice.value }));
  byId("theme").addEventListener("click", toggleTheme);
  byId("details").addEventListener("click", toggleDetail);
  byId("help-button").addEventListener("click", showHelp);
  byId("width-label").hidden = !profile.diff;
  document.addEventListener("keydown", onKey);
  addEventListener("popstate", () => {
    readState();
    render();
  });
}

async function start() {
  readState();
  profile = await readProfile();
  wirePage();
  wireFlame();
  wireListings();
  wireSplitter();
  if (profile.slices.length) wireTimeline();
  render();
  document.body.dataset.ready = "";
}

start().catch((error) => {
  fill("title", "This report cannot be shown");
  fill("summary", `${error}. It needs a browser of 2023 or later, and the whole file.`);
  throw error;
});
