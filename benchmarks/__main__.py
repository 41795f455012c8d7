"""Run the races and print their table: `python -m benchmarks [TOPIC ...]`."""

import argparse
import importlib
import os
import pkgutil
import subprocess
import sys

from benchmarks import races

# The libraries under every contestant must stay on one thread, and read these as they load.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
}


def run(topic: str) -> None:
    for row in importlib.import_module(f"benchmarks.races.{topic}").races():
        verdict = f"{row.goal:.3g}" + ("" if row.ratio >= row.goal else " (missed)")
        cells = row.work, row.peer, f"{row.ours:.3g}", f"{row.theirs:.3g}", f"{row.ratio:.3g}"
        print("|", " | ".join([*cells, verdict, row.note]), "|", flush=True)


def main() -> int:
    topics = [module.name for module in pkgutil.iter_modules(races.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of: {', '.join(topics)}")
    chosen = parser.parse_args().topics or topics
    if unknown := set(chosen) - set(topics):
        parser.error(f"no such topic: {', '.join(sorted(unknown))}")
    print("| Work | Against | Hortega, s | Other, s | Ratio | Goal | Note |")
    print("|---|---|--:|--:|--:|--:|---|", flush=True)
    # A process for each topic, so that no peer's imports or threads linger into the next race.
    commands = (f"from benchmarks.__main__ import run; run({topic!r})" for topic in chosen)
    environment = os.environ | ONE_THREAD
    return max(abs(subprocess.call([sys.executable, "-c", c], env=environment)) for c in commands)


if __name__ == "__main__":
    sys.exit(main())
