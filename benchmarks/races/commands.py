"""Each command from start to finish on the microglia study, imports and compiling included."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.measure import Row, seconds
from hortega.microglia import study

DATA, MODEL = str(study.DATA_FILE), str(study.MODEL_FILE)
# What a script of the usual tools pays before it does anything.
STACK = "import matplotlib.pyplot, pandas, scipy.integrate"
COMMANDS = (
    ["data", DATA],
    ["simulate", MODEL, "--until", "14"],
    ["sensitivity", MODEL, "--until", "14"],
    ["fit", DATA, MODEL, "--out", "fit.nc", "--overwrite"],
    ["forecast", "fit.nc"],
    ["identify", "fit.nc"],
    ["compare", "fit.nc"],
    ["design", "fit.nc", "--budget", "12"],
    ["discover", DATA],
    ["run", DATA, MODEL],
)


def races() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments: str, cache: str = "kernels", repeats: int = 1) -> float:
            settings = os.environ | {"HORTEGA_CACHE": f"{folder}/{cache}"}
            line = [sys.executable, *arguments]
            return seconds(
                lambda: subprocess.run(
                    line, cwd=folder, env=settings, capture_output=True, check=True
                ),
                repeats,
            )

        ours = python("-m", "hortega", "--help", repeats=7)
        yield Row(
            "hortega --help", "import numpy", ours, python("-c", "import numpy", repeats=7), 1 / 3
        )
        imports = python("-c", STACK, repeats=2)
        for name, *words in COMMANDS:
            words += [] if name == "data" else ["--seed", "1", "--workers", "1"]
            cold, warm = (python("-m", "hortega", name, *words, cache=name) for _ in range(2))
            note = f"{cold:.1f} s with no kernels cached; the baseline does no work"
            yield Row(
                f"hortega {name}", "importing pandas, SciPy and Matplotlib", warm, imports, 0, note
            )
