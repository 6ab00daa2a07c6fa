// The services in a diff of two ranges. Their changes can cancel out in the functions that they share.

const RANKED_SERVICES = 8; // beneath the timeline; the overview has all

/** The greatest change first.
 * @type {() => { name: string, cost: Cost, significant: boolean }[]} */
const serviceChanges = derived(FILTERS, () => {
  const [ranges, diff] = [comparedRanges(), comparison()];
  if (!ranges || !diff) return [];
  const unused = new Float64Array(profile.stacks.count);
  const [before, now] = ranges.map((range) => new Map(labelShares("service", sumRange(range, unused))));
  return [...new Set([...before.keys(), ...now.keys()])]
    .map((name) => {
      const cost = {
        before: (before.get(name) || 0) * diff.sides[0].scale,
        now: (now.get(name) || 0) * diff.sides[1].scale,
      };
      return { name, cost, significant: sizeOfChange(cost) > sigmas() * errorOf(cost, diff.sides) };
    })
    .sort((a, b) => sizeOfChange(b.cost) - sizeOfChange(a.cost));
});

/** @param {Cost} cost */
function sizeOfChange({ now, before }) {
  return Math.abs(now - before);
}

/** @param {string} name */
function viewOfService(name) {
  return { service: name, tab: "functions", zoom: "", within: "", fn: "" };
}

/** In place of the timeline's legend, whose colours it keeps. */
function rankedServices() {
  return serviceChanges()
    .slice(0, RANKED_SERVICES)
    .map(({ name, cost, significant }) => {
      const rank = heaviestServices().indexOf(name);
      const choose = () => change(state.service === name ? { service: "" } : viewOfService(name));
      const style = significant ? `.${cost.now > cost.before ? "grew" : "shrank"}` : "";
      const entry = make(
        "span",
        chart() === BARS && makeSwatch(serviceColour(rank < 0 ? SERVICE_HUES.length : rank)),
        makeButton("button.link", spellLabel(name), choose),
        make(`span${style}`, ` ${spellChange(cost)}`),
      );
      return titled(entry, spellCost(cost));
    });
}

function serviceChangeCard() {
  const headings = [...["Before", "After", "Change"].map((title) => make("th.number", title)), make("th")];
  return tableCard("Services, by change", headings, serviceChanges(), ({ name, cost, significant }) => [
    make("td.number.dim", spellSide(cost.before)),
    make("td.number.dim", spellSide(cost.now)),
    changeCell(cost, significant),
    linkCell(spellLabel(name), name, viewOfService(name)),
  ]);
}
