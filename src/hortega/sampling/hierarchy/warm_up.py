"""Learning a sweep from its own chains, window by window, while they settle."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import tuning
from hortega.sampling.chains import Plan, WarmUp
from hortega.sampling.density import Hierarchy
from hortega.sampling.hamiltonian import Hamiltonian
from hortega.sampling.hierarchy.centred import CentredMove
from hortega.sampling.hierarchy.moves import Sweep
from hortega.sampling.hierarchy.particles import Particles
from hortega.sampling.hierarchy.parting import parted, without_stragglers
from hortega.sampling.hierarchy.proposals import GroupProposals
from hortega.sampling.hierarchy.residuals import Residuals, Whole
from hortega.sampling.mixture import SkewedMixture, StudentMixture
from hortega.sampling.plain.warm_up import MixtureWarmUp
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import State, Tally, drifts
from hortega.sampling.whitening import Whitening


class HierarchicalWarmUp(WarmUp):
    """It starts from coordinates (coordinate, draw) that need only be in the right basin.

    Attributes:
        here: The coordinates of its chains.
    """

    skipped = 0  # a retry's kernel is for ridges, and is far slower where a spread may vanish

    def __init__(self, density: Hierarchy, coordinates: Floats, scheduler: Scheduler) -> None:
        self.density, self._scheduler = density, scheduler
        self._target, self._step = Residuals(density), tuning.FIRST_STEP
        # Fewer chains need fewer draws in all to reach an R-hat, but more calls.
        is_cheap = tuning.WIDE_TEAM * density.costs.gradient < 2 * density.costs.call
        self.here = _spaced(coordinates, tuning.WIDE_TEAM if is_cheap else tuning.LANES)
        self._most_kept = int(np.clip(tuning.MOST_IN_TRAIL // density.size, 128, 2048))
        self._trail = _spaced(coordinates, min(coordinates.shape[1], self._most_kept))
        self._is_settled = self._has_learnt = self._is_steered = False
        self._repeats, self._is_rough = tuning.REPEATS, False
        self._plain: MixtureWarmUp | None = None

    @property
    def normal(self) -> tuple[Floats, Floats]:
        """The mean and the covariance of the chains' free locations."""
        density = self.density
        points = density.shared_points(self._trail[: density.shared])[density.locations]
        offsets = points - points.mean(axis=1, keepdims=True)
        covariance = offsets @ offsets.T / offsets.shape[1]
        floor = 1e-3 * np.diag(covariance) + (1e-9 * density.scales[density.locations]) ** 2
        return points.mean(axis=1), covariance + np.diag(floor)

    def confine(self, regions: StudentMixture, own: int) -> None:
        """From now on, keep the chains to where one component of a mixture is the densest."""
        self._target = self._target.within(regions, own)

    def remember(self, values: Floats) -> None:
        """Learn from these values (value, draw) in place of the warm-up's own."""
        chosen = self._scheduler.generator().integers(values.shape[1], size=self._most_kept)
        self._trail = self.density.coordinates(values[:, chosen])
        self.here = self._trail[:, : self.here.shape[1]]
        self._is_settled = self._has_learnt = True

    def part(self) -> None:
        """Let the groups find their own data, with everything else held."""
        rng, tally = self._scheduler.generator(), self._scheduler.tally
        self._trail = self.here = parted(self._target, self.here, rng, tally)

    def settle(self) -> None:
        """Sweep until the chains no longer drift."""
        sweeps, before = tuning.FIRST_WINDOW, None
        while not self._is_settled:
            state = self._window(self._fitted(), sweeps, climbing=True).state
            after = np.vstack([state.log_density(), state.values[: self.density.shared]])
            if before is not None and not drifts(before, after, len(state), 1.0):
                # Chains far apart can hide a drift, but the log density's own sd is known.
                self._is_settled = abs((after - before)[0].mean()) < len(state.points) ** 0.5
            self._is_settled |= self._scheduler.spent > tuning.SETTLING_SHARE
            before, sweeps = after, min(sweeps + 1, tuning.LEARNING_WINDOW)

    def learn(self) -> None:
        """Gather a trail that is long enough to fit proposals to."""
        self.settle()
        if not self._has_learnt:
            self._is_rough = False
            self._window(self._fitted(), tuning.LEARNING_WINDOW)
            for _ in range(3 * self._is_rough):
                self._window(self._fitted(), 2 * tuning.LEARNING_WINDOW)
            self._has_learnt = True

    def particles(self) -> Particles:
        """Independent proposals, fitted to the trail."""
        points, leaves = self._target.points_at(self._trail), self.density.nested[-1].columns
        above, effective = np.setdiff1d(np.arange(len(points)), leaves), self._effective
        return Particles(
            self._target,
            above,
            SkewedMixture(points[above], effective),
            GroupProposals(points[leaves], effective, tuning.PARTICLE_DF),
            min(math.ceil(leaves.size / tuning.COORDINATES_PER_PAIR), tuning.MOST_PAIRS),
        )

    def plan(self, ess: int, attempt: int, seen: Floats | None) -> Plan:
        if seen is not None:
            self.remember(seen)
        self.learn()
        sweep = self._fitted()
        if (attempt or self._is_rough) and self.density.size <= tuning.MOST_FOR_MIXTURE:
            # A mixture over all coordinates can follow a curved ridge, and needs no gradient.
            if self._plain is None:
                values = self.density.natural(_spaced(self._trail, tuning.POPULATION))
                whole = Whole(self.density, residuals=self._target)
                self._plain, seen = MixtureWarmUp(whole, values, self._scheduler), None
            return self._plain.plan(ess, attempt, seen)
        # Independent proposals stick where they are thin, so a retry does without them.
        if not attempt and (plan := self._with_particles(sweep, ess)):
            return plan
        team = self.here.shape[1]
        sweeps = tuning.LEARNING_WINDOW * tuning.WIDE_TEAM // team
        jump = self._window(sweep, sweeps, caution=attempt).jump
        # The slower the shared values are, the more they gain from the cheaper moves.
        more = math.ceil(self._repeats * max(tuning.JUMP / jump, 1.0))
        self._is_steered = attempt > 0 or more > tuning.REPEATS
        self._repeats = min(more, tuning.MOST_REPEATS)
        sweep = self._fitted()
        self._window(sweep, tuning.FIRST_WINDOW, caution=attempt)
        sweep = sweep.stepping(self._step)
        return Plan(
            sweep, self._starts(team, ess), team, 1, tuning.FEWEST_SWEEPS, *sweep.cost(team)
        )

    def _with_particles(self, sweep: Sweep, ess: int) -> Plan | None:
        """A plan of mostly independent proposals, if trials show that they are the faster."""
        density, scheduler, team = self.density, self._scheduler, self.here.shape[1]
        if density.size > tuning.MOST_FOR_PARTICLES:
            return None
        rival = tuning.SWEEPS_PER_DRAW * sweep.cost(team)[0]
        # Proposals improve when they are fitted again to the draws that they led to.
        for leeway in tuning.TRIAL_LEEWAYS:
            sweep = replace(sweep, particles=(particles := self.particles()))
            seconds, steps = 2 * particles.pairs * density.costs.point, tuning.PILOT // team
            rng = scheduler.generator()
            state, visited, taken = sweep.independent(self._state(), steps, rng, scheduler.tally)
            acceptance = taken / (team * steps)
            if seconds > leeway * rival * acceptance**tuning.STICKING:
                return None
            more = visited[..., :: math.ceil(1.5 / acceptance)].reshape(density.size, -1)
            self._trail, self.here = np.hstack([self._trail, more]), state.values
        team, solves = tuning.LANES, 2 * particles.pairs
        batch = math.ceil(tuning.BATCH_OVER_SWEEP * sweep.cost(team)[0] / seconds)
        sweep = replace(sweep, particles=self.particles(), batch=batch)
        seconds *= 1 + 1 / tuning.BATCH_OVER_SWEEP
        thin = round(0.5 / acceptance**2) or 1
        return Plan(sweep, self._starts(team, ess), team, thin, 2.0, seconds, solves)

    def _starts(self, team: int, ess: int) -> Floats:
        teams = np.clip(ess / (2 * tuning.ESS_PER_CHAIN * team), 1, tuning.MOST_TEAMS)
        more = _spaced(self._trail, team * (int(teams) - 1))
        return self.density.natural(np.hstack([self.here[:, :team], more]))

    @property
    def _effective(self) -> float:
        return max(self._trail.shape[1] / 2, tuning.LANES)

    def _state(self) -> State:
        state = self._target.state_at(self.here, self._scheduler.tally)
        if not self._is_settled or not np.isfinite(state.log_density()).all():
            return without_stragglers(self._target, state, self._scheduler.tally)
        return state

    def _window(
        self, sweep: Sweep, sweeps: int, *, climbing: bool = False, caution: int = 0
    ) -> _Window:
        """Run a sweep while its step is tuned, and keep the trail."""
        wanted = tuning.CLIMBING_ACCEPTANCE if climbing else tuning.ACCEPTANCE
        wanted = tuning.ROUGH_ACCEPTANCE if self._is_rough else 1 - (1 - wanted) / (1 + caution / 2)
        work = partial(_tune, sweep, sweeps, climbing, wanted)
        state, trail, self._step, acceptance = self._scheduler.run(work, [self._state()], 0.0)[0]
        if self._step < tuning.SHORTEST_STEP and not self._is_rough:
            # No step is short enough where the likelihood jumps, as when a dose passes a row.
            # Where it cannot, one stuck chain has dragged the step down.
            self._is_rough = self.density.may_jump
            self._step = tuning.FIRST_STEP if self._is_rough else tuning.SHORTEST_STEP
        shared = self.density.shared
        self.here, recent = state.values, trail[:shared]
        trail = trail.reshape(len(trail), -1)
        trail = np.hstack([self._trail, trail]) if self._has_learnt else trail
        self._trail = _spaced(trail, min(trail.shape[1], self._most_kept))
        free = self.density.shared_points(recent.reshape(shared, -1)).reshape(recent.shape)
        variances = self.density.shared_points(self._trail[:shared]).var(axis=1)
        jumps = (np.diff(free, axis=1) ** 2).mean(axis=(1, 2)) / (2 * variances * acceptance)
        return _Window(state, float(np.nan_to_num(jumps, nan=1.0).min(initial=1.0)) + 1e-6)

    def _fitted(self) -> Sweep:
        tally, count = self._scheduler.tally, self._trail.shape[1]
        trail = self._trail[:, self._scheduler.generator().permutation(count)]
        self._target = target = self._target.linearised(
            trail[:, : tuning.LINEARISED_AT if self._is_settled else tuning.LANES], tally
        )
        points, outer = target.points_at(trail), target.outer
        few = tuning.LANES * math.ceil(max(len(outer) / 2, min(count / 32, 16), 4))
        gradients, levels = target.gradient(points[:, :few], tally), self.density.nested
        proposals = [GroupProposals(points[level.columns], self._effective) for level in levels]
        if (leaves := self.density.leaves) < tuning.MANY_LEAVES and not self._is_rough:
            whitening = Whitening(points, gradients, outer, self._effective, tuning.JOINT_SHARE)
            split = Hamiltonian(whitening, tuning.ANGLE * whitening.widest, self._step)
            return Sweep(target, split, proposals, math.ceil(leaves / tuning.LEAVES_PER_MOVE))
        # The error of a trajectory grows with the groups that move in it. So with very many they
        # stay, and cheaper moves that do not suffer from their number take turns with it.
        # Gradients alone tell the width of the conditionals only once the chains have settled.
        share, centred = tuning.SETTLED_SHARE if self._is_settled else 0.5, None
        if self._is_rough and len(others := np.setdiff1d(outer, self.density.centred)):
            outer = others  # the rest would push groups over their jumps, and have the centred move
        dense = np.arange(len(outer))
        whitening = Whitening(points[outer], gradients[outer], dense, self._effective, share)
        most = tuning.ROUGH_LEAPFROGS if self._is_rough else tuning.MOST_LEAPFROGS
        leapfrog = Hamiltonian(whitening, tuning.CENTRED_ANGLE, self._step, outer, most)
        if self._is_settled and len(self.density.centred):
            centred = CentredMove(self.density, trail[:, :few])
        return Sweep(
            target,
            leapfrog,
            proposals,
            self._repeats,
            not self._is_settled or self._is_steered,
            centred,
        )


class _Window(NamedTuple):
    """Where the chains ended, and the least mean squared jump, in those of independent draws."""

    state: State
    jump: float


def _tune(
    sweep: Sweep,
    sweeps: int,
    climbing: bool,
    wanted: float,
    state: State,
    rng: np.random.Generator,
    tally: Tally,
) -> tuple[State, Floats, float, float]:
    """Robbins and Monro's search for the step that is accepted as often as is `wanted`.

    Returns:
        The last state, the trail (coordinate, sweep, chain), the step, and the share accepted.
    """
    trail, accepted, steps = [], 0.0, [math.log(sweep.hamiltonian.step)]
    if climbing:
        # A drifting trail looks wider than the posterior is.
        sweep = replace(sweep, hamiltonian=replace(sweep.hamiltonian, duration=math.pi / 2))
    for index in range(sweeps):
        state, odds = sweep.stepping(math.exp(steps[-1])).trajectory(state, rng, tally, climbing)
        state = sweep.regrouped(state, rng, tally)
        change = tuning.STEP_GAIN * (odds.mean() - wanted) / math.sqrt(1 + index)
        steps.append(min(steps[-1] + change, math.log(tuning.LONGEST_STEP)))
        trail.append(state.values)
        accepted += odds.mean() / sweeps
    kept = np.stack(trail[sweeps // 2 * climbing :], axis=1)
    return state, kept, math.exp(np.mean(steps[1 + sweeps // 2 :])), accepted


def _spaced(draws: Floats, count: int) -> Floats:
    return draws[:, np.arange(count) * draws.shape[1] // max(count, 1)]
