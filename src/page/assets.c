#include "page/assets.h"

#define PART(name) ".incbin \"src/page/" name "\"\n"
#define ASSET(symbol, parts)                                                              \
	__asm__(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol \
		":\n" parts ".byte 0\n.popsection")

ASSET(page_style, PART("page.css"));
ASSET(page_body, PART("page.html"));
/* clang-format off */
ASSET(page_script,
      PART("dom.js") PART("names.js") PART("regex.js") PART("data.js") PART("state.js")
      PART("selection.js") PART("comparison.js") PART("figures.js") PART("tree.js")
      PART("search.js") PART("colours.js") PART("flame.js") PART("timeline.js") PART("bars.js")
      PART("heatmap.js") PART("table.js") PART("listing.js") PART("detail.js") PART("summary.js")
      PART("overview.js") PART("services.js") PART("waits.js") PART("main.js"));
/* clang-format on */
ASSET(svg_script, PART("names.js") PART("regex.js") PART("svg.js"));
