"""The reports that a sanitized stacktally, or any child of it, has left."""

from harness import STACKTALLY

REPORTS = STACKTALLY.parent / "reports"
# ASan holds freed memory back, so that what is resident says nothing of the product.
HOLDS_MEMORY = STACKTALLY.parent.name == "asan"


def take_reports():
    texts = []
    for path in sorted(REPORTS.glob("report.*")):
        texts.append(path.read_text(errors="replace"))
        path.unlink()
    return "".join(texts)
