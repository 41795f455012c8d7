"""A model that starts at its steady state, as two: the approach to it, and the run from it."""

import math
from dataclasses import replace

from sympy import Float

from hortega.core.errors import ModelError
from hortega.engine.symbolic.switches import rewriter
from hortega.model.functions import TIME
from hortega.model.model import At, Model, When


def before_and_after(model: Model) -> tuple[Model, tuple[str, ...], Model]:
    """The model that settles, the names whose values it hands over, and the model that goes on.

    While it settles, the clock stands just short of the start, so nothing timed has begun.
    """
    if model.discrete:
        raise ModelError("'start at steady state' is not supported in discrete time.")
    moment = Float(model.start_time - 1e-100 - 64 * math.ulp(model.start_time), 17)

    frozen = rewriter(lambda node: node, {TIME: moment})

    def by_state(event: At | When) -> bool:
        return isinstance(event, When) and not model.reach(event.trigger).isdisjoint(model.states)

    triggered = [event for event in model.events if isinstance(event, When) and by_state(event)]
    before = replace(
        model,
        equations={name: frozen(rate) for name, rate in model.equations.items()},
        expressions={name: frozen(value) for name, value in model.expressions.items()},
        events=tuple(replace(event, trigger=frozen(event.trigger)) for event in triggered),
        steady_start=False,
    )
    # A trigger that is true at the steady state has already had its turn.
    events = tuple(
        replace(e, at_start=False) if e in triggered and isinstance(e, When) else e
        for e in model.events
    )
    changed = dict.fromkeys([*model.states, *(name for e in triggered for name in e.assignments)])
    return before, tuple(changed), replace(model, events=events, steady_start=False)
