"""The likelihood of 16 published PEtab problems and its gradient, against AMICI.

All times are CPU seconds on one core. AMICI takes about a minute to compile each model. If
HORTEGA_AMICI_MODELS names a folder, its models, their compile times and the survey of its
settings are kept there for the next run. HORTEGA_PROBLEMS=Boehm,Smith races only those.

Both sides are judged against AMICI's forward method at a tight tolerance. Each runs at the
loosest tolerance, in decades, at which its error is within ENOUGH, and AMICI at the fastest of
several such settings. The note also gives the ratio with each side at its default tolerances.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache, partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import hortega as ht
from benchmarks.measure import Row, suites

# An error in the log-likelihood, as the PEtab test suite allows it, or a relative one in the
# gradient. No fit or interval would show it.
ENOUGH = 1e-3
TOLERANCES = 10.0 ** -np.arange(2, 12)
DEFAULTS = 1e-8, 1e-16, False, 10_000
# AMICI's default is the last. A looser absolute tolerance can save it many steps.
ABSOLUTE_TO_RELATIVE = 1, 1e-4, 1e-8
# Its adjoint method sets memory aside for this many steps at each call, so fewer is faster.
STEP_LIMITS = 200, 1000, 10_000, 100_000
DISTANCES = 1e-2, -1e-2, 1e-4, -1e-4, 0
ROUNDS, ROUND_SECONDS = 3, 0.1
FIRST_LIKELIHOOD = "import sys, hortega; hortega.read_petab(sys.argv[1]).log_likelihood()"

Point = dict[str, float]


def races() -> Iterator[Row]:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    chosen = tuple(os.environ.get("HORTEGA_PROBLEMS", "").split(","))
    with tempfile.TemporaryDirectory() as scratch:
        models = Path(os.environ.get("HORTEGA_AMICI_MODELS", scratch))
        models.mkdir(exist_ok=True)
        for path in problems():
            if path.stem.startswith(chosen):
                yield _first_likelihood(path, models / path.stem)
                yield from _repeated(path, models / path.stem)


def problems() -> list[Path]:
    parts = (suites() / part for part in ("petab-benchmarks", "petab-larger"))
    folders = sorted(folder for part in parts for folder in part.iterdir() if folder.is_dir())
    return [folder / f"{folder.name}.yaml" for folder in folders]


def _kept(file: Path, work: Callable[[], object]):
    if not file.exists():
        file.write_text(json.dumps(work()))
    return json.loads(file.read_text())


def _process_seconds(*arguments: object, **environment: str) -> float:
    """The CPU time of a fresh Python, with that of the compilers that it starts."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    line = [sys.executable, *map(str, arguments)]
    subprocess.run(line, env=os.environ | environment, stdout=subprocess.DEVNULL, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _first_likelihood(path: Path, folder: Path) -> Row:
    compiling = partial(_process_seconds, "-m", "benchmarks.amici_peer", path, folder)
    theirs = _kept(folder.with_suffix(".seconds"), compiling)
    with tempfile.TemporaryDirectory() as empty:
        ours = _process_seconds("-c", FIRST_LIKELIHOOD, path, HORTEGA_CACHE=empty)
    return Row(f"{path.stem.split('_')[0]}, file to first likelihood", "AMICI", ours, theirs, 5)


def _repeated(path: Path, folder: Path) -> Iterator[Row]:
    problem = ht.read_petab(path)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:

        def theirs(work: Callable[..., object], *arguments: object):
            return pool.submit(work, path, folder, *arguments).result()

        points = near_nominal(problem.model)
        survey = _kept(folder.with_suffix(".json"), partial(theirs, survey_settings, points))
        point = survey["point"]
        for what, method in (
            ("likelihood", problem.log_likelihood),
            ("gradient", problem.log_likelihood_gradient),
        ):
            for tolerance in TOLERANCES.tolist():
                work = partial(method, point, rtol=tolerance)
                with suppress(ht.AnalysisError):
                    if (error := _error(work(), survey[what], point)) <= ENOUGH:
                        break
            trials = [t for t in survey["trials"] if t["what"] == what]
            allowed = max(ENOUGH, np.nanmin([t["error"] for t in trials]))
            passing = [t for t in trials if t["error"] <= allowed]
            # The survey timed each only once, so its fastest few all run.
            rivals = sorted(passing, key=lambda trial: trial["seconds"])[:3]
            rivals = [t for t in rivals if t["seconds"] < 2 * rivals[0]["seconds"]]
            rounds = [
                [_seconds(work), *(theirs(_peer_seconds, point, t["settings"]) for t in rivals)]
                for _ in range(ROUNDS)
            ]
            ours, *others = np.min(rounds, axis=0)
            best = rivals[np.argmin(others)]
            way, rtol, atol, newton, _ = best["settings"]
            peer = "AMICI" if way == "none" else f"AMICI, {way}"
            method(point)
            usual = theirs(_peer_seconds, point, [way, *DEFAULTS]) / _seconds(
                partial(method, point)
            )
            note = f"errors {error:.0e} and {best['error']:.0e} at rtol {tolerance:g} and {rtol:g}"
            note += f" (atol {atol:g}{', Newton' * newton}); {usual:.1f}x at the defaults"
            yield Row(f"{path.stem.split('_')[0]}, {what}", peer, ours, min(others), 2, note)


def near_nominal(model: ht.Model) -> list[Point]:
    """Points ever nearer the optimum. At it a gradient is mostly error; far off, solves fail."""
    names = sorted(model.priors)
    moves = np.random.default_rng(0).normal(size=len(names))
    return [
        {
            name: float(np.clip(model.parameters[name] * factor, *model.priors[name].support))
            for name, factor in zip(names, np.exp(size * moves), strict=True)
        }
        for size in DISTANCES
    ]


def _error(found, truth: float | Point, point: Point) -> float:
    """For a gradient: the largest error in a slope by a logarithm, over the largest such slope."""
    if isinstance(truth, float):
        return abs(found - truth)
    slopes = np.array([[found[name], truth[name]] for name in point])
    mine, true = slopes.T * [abs(value) or 1 for value in point.values()]
    return float(np.abs(mine - true).max() / np.abs(true).max())


def _seconds(work: Callable[[], object]) -> float:
    """The mean CPU time of as many calls as fill a round."""
    start, calls = time.process_time(), 0
    while (took := time.process_time() - start) < ROUND_SECONDS:
        work()
        calls += 1
    return took / calls


# The rest runs in the peer's process.


@cache
def _peer(path: Path, folder: Path):
    from benchmarks.amici_peer import Peer

    return Peer(path, folder)


def _peer_seconds(path: Path, folder: Path, point: Point, settings: list) -> float:
    (peer := _peer(path, folder)).configure(*settings)
    return _seconds(partial(peer, point))


def _answers(peer, point: Point, *settings: object) -> dict:
    peer.configure(*settings)
    start = time.process_time()
    likelihood, gradient = peer(point)
    took = time.process_time() - start
    named = dict(zip(peer.names, gradient.tolist(), strict=True))
    return {"likelihood": likelihood, "gradient": named, "seconds": took, "settings": settings}


def reference(peer, points: list[Point]) -> dict:
    """The answers at the first point, and the tightest tolerances, at which AMICI succeeds."""
    tight = (1e-12, 1e-16), (1e-12, 1e-12), (1e-11, 1e-11), (1e-10, 1e-10)
    for point, tolerances in product(points, tight):
        found = _answers(peer, point, "forward", *tolerances, False, STEP_LIMITS[-1])
        if np.isfinite([found["likelihood"], *found["gradient"].values()]).all():
            return found | {"point": point}
    raise RuntimeError("AMICI fails at every tight tolerance.")


def survey_settings(path: Path, folder: Path, points: list[Point]) -> dict:
    """The reference, and for each way to run AMICI the trials down to one that is good enough."""
    peer = _peer(path, folder)
    truth, trials = reference(peer, points), []
    point = truth["point"]
    fastest = {"likelihood": np.inf, "gradient": np.inf}
    ways = ABSOLUTE_TO_RELATIVE, ("none", "adjoint", "forward"), {False, peer.settles}
    for ratio, method, newton in product(*ways):
        what = "likelihood" if method == "none" else "gradient"
        for rtol in TOLERANCES:
            for steps in STEP_LIMITS if method == "adjoint" else STEP_LIMITS[-1:]:
                found = _answers(peer, point, method, rtol, rtol * ratio, newton, steps)
                error, took = _error(found[what], truth[what], point), found["seconds"]
                if np.isfinite(error):
                    break
            trials.append(
                {"what": what, "error": error, "seconds": took, "settings": found["settings"]}
            )
            if error <= ENOUGH:
                fastest[what] = min(fastest[what], took)
            if error <= ENOUGH or (np.isfinite(error) and took > 3 * fastest[what]):
                break
    return truth | {"trials": trials}
