"""The search's exact slopes, against differences of tight solves."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.learning.discovery import fitting
from hortega.learning.discovery.dynamics import Dynamics
from hortega.learning.discovery.knowledge import build_space
from hortega.learning.discovery.plausibility import Plausibility
from hortega.learning.discovery.scaling import ScaledRuns
from hortega.learning.discovery.shooting import Segments

NOTHING = dict.fromkeys(["known", "require", "forbid", "signs"]) | {
    "degree": 1,
    "terms": (),
    "saturating": False,
    "nonnegative": (),
    "conserved": (),
}


def fitter_for(cutting, knowledge):
    times = np.tile(np.arange(10.0), 2)
    x = 8 * np.exp(-0.2 * times) + np.random.default_rng(1).normal(0, 0.1, 20)
    table = {"time": times, "x": x, "y": 10 - x, "condition": np.repeat(["a", "b"], 10)}
    scaled = ScaledRuns.of(ht.read_data(pd.DataFrame(table)).runs)
    space = build_space(scaled, **NOTHING | knowledge)
    prior = Plausibility(space, scaled.positive)
    return fitting.Fitter(Dynamics(space, scaled), prior, cutting(scaled))


@pytest.mark.parametrize("cutting", [Segments.whole, Segments.cut])
@pytest.mark.parametrize(
    "knowledge",
    [
        {"degree": 2},
        {"saturating": True, "terms": ["sin(w*t)"]},
        {"conserved": ["x + y"]},
        {"known": "x' = -k*x; x(0) = 1; k ~ uniform(0.01, 0.5)"},
    ],
)
def test_the_gradient_is_that_of_the_cost(monkeypatch, cutting, knowledge):
    rng = np.random.default_rng(0)
    # The noise's common level is iterated only a few times, which would blur the comparison.
    monkeypatch.setattr(fitting, "POOLING", 1e-9)
    monkeypatch.setattr(fitting, "RTOL", 1e-8)
    fitter = fitter_for(cutting, knowledge)
    space, segments = fitter.dynamics.space, fitter.segments
    candidates = [
        fitting.Submodel(
            flows,
            rng.normal(0, 0.1, len(flows)),
            rng.normal(0, 0.5, len(space.constants)),
            segments.first_values,
            shape,
        )
        for shape, flows in enumerate([(), (1,), tuple(range(len(space)))])
    ]
    batch, which = fitting.SubmodelBatch.of(fitter, candidates), np.arange(3)
    differences = [
        (batch.cost(batch.points + step, which) - batch.cost(batch.points - step, which)) / 2e-5
        for step in 1e-5 * np.eye(batch.points.shape[1])
    ]
    gradient, _ = batch.linearise(batch.points, which)
    expected = np.transpose(differences)[batch.free]
    np.testing.assert_allclose(gradient[batch.free], expected, rtol=1e-3, atol=1e-3)


def test_a_root_on_offer_does_not_stop_a_fit_from_a_start_of_zero():
    fitter = fitter_for(Segments.whole, {"terms": ["sqrt(y)"]})
    space = fitter.dynamics.space
    flows = tuple(np.flatnonzero(space.term == space.library.names.index("x")).tolist())
    near = fitting.Submodel(flows, np.array([-1.0, 1.0]), np.zeros(0), fitter.segments.first_values)
    scores = [
        one.score for one in fitter.fit([near, replace(near, starts=near.starts * [1, 0])], 40, 1)
    ]
    assert np.isfinite(scores[0])
    assert scores[1] == pytest.approx(scores[0], abs=0.1)
