"""What the end-to-end tests, the kernel tests and the benchmarks share."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
STACKTALLY = Path(os.environ.get("STACKTALLY", BUILD / "stacktally"))
