"""How long the command takes to start. benchmarks/studies/scaling.py times each of its commands."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.accuracy import side_by_side
from benchmarks.measure import Row


def races() -> Iterator[Row]:
    lines = [sys.executable, "-m", "hortega", "--help"], [sys.executable, "-c", "import numpy"]
    runs = (partial(subprocess.run, line, capture_output=True, check=True) for line in lines)
    yield Row("hortega --help", "import numpy", *side_by_side(*runs, rounds=7), goal=1 / 3)
