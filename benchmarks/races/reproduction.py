"""The whole of `hortega reproduce`, against a script that gives its numbers and no figures.

Each side is a fresh process with nothing compiled in advance.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.measure import Row, seconds

PEER = "script of SciPy, heyoka, emcee and PySINDy"
OURS = "from hortega.microglia.reproduction import reproduce; reproduce({!r}, workers=1)"


def races() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        ours = _seconds("-c", OURS.format(folder))
    theirs = _seconds("-m", "benchmarks.papers_by_hand")
    yield Row("hortega reproduce, figures included", PEER, ours, theirs, 1, "the script draws none")


def _seconds(*arguments: str) -> float:
    cold = os.environ | {"HORTEGA_CACHE": ""}
    return seconds(lambda: subprocess.run([sys.executable, *arguments], env=cold, check=True), 1)
