"""A sweep of a hierarchical posterior: all coordinates together, and then each group by itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import tuning
from hortega.sampling.hamiltonian import Hamiltonian, integrate
from hortega.sampling.hierarchy.centred import CentredMove
from hortega.sampling.hierarchy.particles import Particles
from hortega.sampling.hierarchy.proposals import GroupProposals
from hortega.sampling.hierarchy.residuals import Residuals
from hortega.sampling.kernel import Kernel
from hortega.sampling.state import State, Tally


def move_groups(
    target: Residuals,
    proposals: Sequence[GroupProposals],
    state: State,
    rng: np.random.Generator,
    tally: Tally,
) -> State:
    """Move each level in turn. Given those above, its groups each accept for themselves."""
    for index, proposal in enumerate(proposals):
        here = state.points[target.density.nested[index].columns]
        state = _judged(target, index, state, *proposal.propose(here, rng), rng, tally)
    return state


def steer_leaves(target: Residuals, state: State, rng: np.random.Generator, tally: Tally) -> State:
    """A Hamiltonian trajectory for each leaf by itself, with a step of its own."""
    columns, points = target.density.nested[-1].columns, state.points.copy()

    def gradient(moved: Floats) -> Floats:
        points[columns] = moved
        return target.gradient(points, tally)[columns]

    steps = tuning.LEAF_STEP * tuning.LEAF_SHORTENING ** rng.random(state.terms.shape)
    end, ratio = integrate(
        points[columns], gradient, steps, tuning.LEAF_LEAPFROGS, rng, turning=True
    )
    return _judged(target, len(target.density.nested) - 1, state, end, ratio, rng, tally)


def _judged(
    target: Residuals,
    index: int,
    state: State,
    there: Floats,
    ratio: Floats,
    rng: np.random.Generator,
    tally: Tally,
) -> State:
    """Accept or refuse new residuals for each group of one level."""
    (level, *finer), points = target.density.nested[index:], state.points.copy()
    points[level.columns] = there
    new = target.evaluate(points, tally)
    ratio = ratio + level.leaves.sums(new.terms - state.terms)
    accepted = ratio + rng.standard_exponential(ratio.shape) > 0
    points[level.columns] = np.where(accepted, there, state.points[level.columns])
    values, leaves = new.values, accepted[level.leaves.codes]
    for own in (level, *finer):
        kept = state.values[own.columns]
        values[own.columns] = np.where(leaves[own.leaves.firsts], values[own.columns], kept)
    return State(points, values, state.base, np.where(leaves, new.terms, state.terms))


@dataclass(frozen=True)
class Sweep(Kernel):
    """Its local step is one trajectory of all coordinates, and then `repeats` of cheaper moves."""

    target: Residuals
    hamiltonian: Hamiltonian
    groups: list[GroupProposals]
    repeats: int
    steers: bool = False
    centred: CentredMove | None = None
    particles: Particles | None = None
    batch: int = 0

    def stepping(self, step: float) -> Sweep:
        return replace(self, hamiltonian=replace(self.hamiltonian, step=step))

    def cost(self, team: int) -> tuple[float, int]:
        """The seconds and the solves of one local step, for each chain of a team."""
        costs, leapfrogs = self.target.density.costs, self.hamiltonian.leapfrogs
        leapfrogs += self.steers * tuning.LEAF_LEAPFROGS
        points = 1 + self.steers + self.repeats * len(self.groups)
        seconds = leapfrogs * costs.of_gradients(team) + points * costs.of_points(team)
        return seconds / team, leapfrogs + points

    def proposals(
        self, state: State, count: int, rng: np.random.Generator, tally: Tally
    ) -> tuple[State, Floats]:
        assert self.particles
        return self.particles.draw(count, rng, tally, beside=state)

    def step(self, state: State, rng: np.random.Generator, tally: Tally) -> State:
        return self.regrouped(self.trajectory(state, rng, tally)[0], rng, tally)

    def trajectory(
        self, state: State, rng: np.random.Generator, tally: Tally, climbing: bool = False
    ) -> tuple[State, Floats]:
        """The next state, and the probability that each chain had of being accepted.

        Far from the posterior a trajectory's error is large, so if `climbing` any rise is taken.
        """
        gradient = partial(self.target.gradient, tally=tally)
        ends, correction = self.hamiltonian.propose(state.points, gradient, rng)
        proposal = self.target.evaluate(ends, tally)
        rise = proposal.log_density() - state.log_density()
        ratio = rise + (np.maximum(correction, -0.9 * np.abs(rise)) if climbing else correction)
        state = state.updated(ratio + rng.standard_exponential(len(state)) > 0, proposal)
        return state, np.nan_to_num(np.exp(np.minimum(ratio, 0)))

    def regrouped(self, state: State, rng: np.random.Generator, tally: Tally) -> State:
        if self.steers:
            state = steer_leaves(self.target, state, rng, tally)
        for _ in range(self.repeats):
            state = move_groups(self.target, self.groups, state, rng, tally)
            if self.centred:
                coordinates, ratio = self.centred.propose(state.values, rng)
                new = self.target.restated(state, coordinates)
                accepted = ratio + rng.standard_exponential(len(state)) > 0
                state = state.updated(accepted & (new.log_density() > -np.inf), new)
        return state

    def state_at(self, values: Floats, tally: Tally) -> State:
        return self.target.state_at(self.target.density.coordinates(values), tally)

    def natural(self, values: Floats) -> Floats:
        return self.target.density.natural(values)
