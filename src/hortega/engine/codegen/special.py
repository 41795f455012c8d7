"""The gamma function's relatives and the tails of distributions, on lanes.

The series and continued fractions are those of the NIST Digital Library of Mathematical Functions,
sections 5.11, 5.15, 8.9 and 8.17. A tail's slope comes from running the same arithmetic on dual
numbers, since its slope in a shape has no closed form.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from hortega.engine.codegen.code import Code
from hortega.engine.codegen.elementary import exp, log, polynomial
from hortega.engine.codegen.lanes import TRUTH, Lanes, at_least, at_most, where

# B₂, B₄, ... With these, the asymptotic series are exact to rounding from LARGE on.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
LARGE = 12
# A continued fraction takes about the root of its largest shape in terms.
MOST_TERMS = 1_000_000
CONVERGED = 1e-16
TINY, HUGE = 1e-150, 1e100


def log1p(code: Code, x: Lanes) -> Lanes:
    """The rounding error of 1 + x is put back to first order."""
    near = 1.0 + x
    lost = (x - (near - 1.0)) / near
    return log(near) + where(abs(lost) < math.inf, lost, 0.0)


def log_gamma(code: Code, x: Lanes) -> Lanes:
    """For x of zero or more: Stirling's series, at x + LARGE if x is small."""
    small, rising = x < LARGE, x
    for step in range(1, LARGE):
        rising = rising * (x + float(step))
    z = where(small, x + float(LARGE), x)
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, start=1)]
    stirling = (z - 0.5) * log(z) - z + polynomial(terms[::-1], 1.0 / (z * z)) / z
    return stirling + (math.log(2 * math.pi) / 2 - log(where(small, rising, 1.0)))


def polygamma(code: Code, order: int, x: Lanes) -> Lanes:
    """Derivative order + 1 of the log of the gamma function, by stepping up to where x is large."""
    z, steps = code.slot(), code.slot()
    z.set(where(x > -MOST_TERMS, x, math.nan))
    steps.set(0.0)
    with code.loop() as proceed:
        proceed(small := z.get() < LARGE)
        steps.set(steps.get() + _power(1.0 / z.get(), order + 1), only=small)
        z.set(z.get() + 1.0, only=small)
    inverse, factorial = 1.0 / z.get(), math.factorial
    terms = [
        b * factorial(2 * k + order - 1) / factorial(2 * k)
        for k, b in enumerate(BERNOULLI, start=1)
    ]
    rest = factorial(order) / 2 + inverse * polynomial(terms[::-1], inverse * inverse)
    rest = rest * _power(inverse, order + 1) + steps.get() * float(factorial(order))
    lead = _power(inverse, order) * float(factorial(order - 1)) if order else -log(z.get())
    return lead + rest if order % 2 else -(lead + rest)


def _power(x: Lanes, exponent: int) -> Lanes:
    return math.prod([x] * (exponent - 1), start=x)


@dataclass(frozen=True)
class Dual:
    """A value and its slope along one direction."""

    value: Lanes
    slope: Lanes

    def lift(self, other: Dual | Lanes | float) -> Dual:
        if isinstance(other, Dual):
            return other
        return Dual(self.value.listing.constant(other), self.value.listing.constant(0.0))

    def __add__(self, other: Dual | Lanes | float) -> Dual:
        if isinstance(other, Dual):
            return Dual(self.value + other.value, self.slope + other.slope)
        return Dual(self.value + other, self.slope)

    def __neg__(self) -> Dual:
        return Dual(-self.value, -self.slope)

    def __sub__(self, other: Dual | Lanes | float) -> Dual:
        return self + -other

    def __mul__(self, other: Dual | Lanes | float) -> Dual:
        if isinstance(other, Dual):
            slope = self.slope * other.value + self.value * other.slope
            return Dual(self.value * other.value, slope)
        return Dual(self.value * other, self.slope * other)

    def __truediv__(self, other: Dual) -> Dual:
        ratio = self.value / other.value
        return Dual(ratio, (self.slope - ratio * other.slope) / other.value)

    def log(self) -> Dual:
        return Dual(log(self.value), self.slope / self.value)

    def log_gamma(self, code: Code) -> Dual:
        slope = self.slope * polygamma(code, 0, self.value)
        return Dual(log_gamma(code, self.value), slope)

    def complement(self, code: Code) -> Dual:
        """From the log of a probability to that of its complement."""
        probability = exp(self.value)
        return Dual(log1p(code, -probability), self.slope * probability / (probability - 1.0))

    def within(self, low: float, high: float) -> Dual:
        return Dual(at_most(at_least(self.value, low), high), self.slope)

    def unless(self, condition: Lanes, other: Dual) -> Dual:
        value, slope = where(condition, other.value, self.value), self.slope
        return Dual(value, where(condition, other.slope, slope))


def _log_fraction(code: Code, first: Dual, term: Callable[[Lanes], tuple[Dual, Dual]]) -> Dual:
    """log(first + a₁/(b₁ + a₂/(b₂ + ...))), or NaN if it does not converge.

    By the recurrence for its convergents p/q. Lentz's method would divide by terms that can
    vanish, which its values survive and its slopes do not.
    """
    count, going = code.slot(), code.slot(TRUTH)
    slots = [(code.slot(), code.slot()) for _ in range(5)]

    def store(*duals: Dual, only: Lanes | None = None) -> None:
        for (value, slope), dual in zip(slots, duals, strict=True):
            value.set(dual.value, only)
            slope.set(dual.slope, only)

    def stored() -> list[Dual]:
        return [Dual(value.get(), slope.get()) for value, slope in slots]

    count.set(0.0)
    going.set(True)
    store(first, *map(first.lift, (1.0, 1.0, 0.0, 1.0)))
    with code.loop() as proceed:
        proceed(going.get() & (count.get() < MOST_TERMS))
        count.set(count.get() + 1.0)
        (a, b), (p, q, p_before, q_before, gap) = term(count.get()), stored()
        p_next, q_next = b * p + a * p_before, b * q + a * q_before
        scale = 1.0 / (abs(p_next.value) + abs(q_next.value))
        # Two convergents differ by gap/(q q_next), and this product has no cancellation.
        gap, size = gap * a, p_next * q
        moving = abs(gap.value) > CONVERGED * abs(size.value)
        moving |= abs(gap.slope) > CONVERGED * (abs(size.slope) + abs(size.value))
        store(*(x * scale for x in (p_next, q_next, p, q, gap * scale)), only=going.get())
        going.set(going.get() & moving)
    p, q, *_ = stored()
    return (p / q).log() + where(going.get(), math.nan, 0.0)


def _log_gamma_tail(code: Code, a: Dual, x: Dual, upper: Lanes) -> Dual:
    nothing, decay = x.value.equals(0.0) | x.value.equals(math.inf), -x
    x = x.within(TINY**2, HUGE)
    far = x.value > a.value + 1.0

    def term(n: Lanes) -> tuple[Dual, Dual]:
        half = (0.5 * n).intrinsic("floor")
        above = (x * half).unless(n > 2.0 * half, -((a + half) * x))
        return above.unless(far, (a - n) * n), (a + n).unless(far, x - a + (2.0 * n + 1.0))

    # Whichever tail is the smaller.
    tail = (
        a * x.log()
        + decay
        - a.log_gamma(code)
        - _log_fraction(code, a.unless(far, x - a + 1.0), term)
    )
    tail = tail.unless(nothing, x.lift(-math.inf))
    return tail.unless(far ^ upper, tail.complement(code))


def _log_beta_tail(code: Code, a: Dual, b: Dual, x: Dual, rest: Dual) -> Dual:
    """`rest` is 1 - x, which the caller may know to more digits."""
    far = x.value * (a.value + b.value + 2.0) > a.value + 1.0
    a, b, x, rest = a.unless(far, b), b.unless(far, a), x.unless(far, rest), rest.unless(far, x)

    def term(n: Lanes) -> tuple[Dual, Dual]:
        m = (0.5 * n).intrinsic("floor")
        above = ((b - m) * m).unless(n > 2.0 * m, -((a + m) * (a + b + m)))
        return above * x / ((a + n) * (a + (n - 1.0))), x.lift(1.0)

    log_beta = a.log_gamma(code) + b.log_gamma(code) - (a + b).log_gamma(code)
    tail = (
        a * x.log() + b * rest.log() - a.log() - log_beta - _log_fraction(code, x.lift(1.0), term)
    )
    tail = tail.unless(x.value.equals(0.0), x.lift(-math.inf))
    return tail.unless(far, tail.complement(code))


def _symmetric(code: Code, z: Dual, both_tails: Callable[[Dual], Dual]) -> Dual:
    """The log probability below z, from that of a square above z²."""
    size = z.unless(z.value < 0.0, -z).within(TINY**0.5, 1 / TINY)
    tail = both_tails(size * size) - math.log(2)
    tail = tail.unless(abs(z.value).equals(math.inf), z.lift(-math.inf))
    return tail.complement(code).unless(z.value < 0.0, tail)


def _normal(code: Code, z: Dual) -> Dual:
    upper = code.constant(True, TRUTH)
    return _symmetric(code, z, lambda s: _log_gamma_tail(code, z.lift(0.5), s * 0.5, upper))


def _student(code: Code, df: Dual, z: Dual) -> Dual:
    def both_tails(square: Dual) -> Dual:
        whole = df + square
        return _log_beta_tail(code, df * 0.5, z.lift(0.5), df / whole, square / whole)

    return _symmetric(code, z, both_tails)


def _gamma(upper: bool, code: Code, a: Dual, x: Dual) -> Dual:
    return _log_gamma_tail(code, a, x, code.constant(upper, TRUTH))


def _beta(code: Code, a: Dual, b: Dual, x: Dual) -> Dual:
    return _log_beta_tail(code, a, b, x, -x + 1.0)


def _tail(function: Callable[..., Dual], code: Code, along: int, *operands: Lanes) -> Lanes:
    seeds = (code.constant(float(place == along)) for place in range(1, len(operands) + 1))
    found = function(code, *map(Dual, operands, seeds, strict=True))
    return found.slope if along else found.value


FUNCTIONS: dict[str, Callable[..., Lanes]] = {
    "Log1p": log1p,
    "LogGamma": log_gamma,
    "Polygamma": polygamma,
    "LogNormalTail": partial(_tail, _normal),
    "LogStudentTail": partial(_tail, _student),
    "LogLowerGamma": partial(_tail, partial(_gamma, False)),
    "LogUpperGamma": partial(_tail, partial(_gamma, True)),
    "LogIncompleteBeta": partial(_tail, _beta),
}
