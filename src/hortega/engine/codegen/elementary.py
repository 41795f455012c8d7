"""exp, log, powers and trigonometry on lanes, to a few units in the last place.

LLVM would call the scalar library once for each lane. Here each is a range reduction and a
polynomial. The polynomials are Chebyshev fits (mpmath.chebyfit), highest power first.
"""

import math
from collections.abc import Sequence

from hortega.engine.codegen.code import Code
from hortega.engine.codegen.lanes import Lanes, at_least, at_most, where

# fmt: off
# (exp(r) - 1 - r) / r^2, for |r| <= log(2) / 2
EXP = (
    2.5100472505694996e-08, 2.7620201591031547e-07, 2.7557268276905696e-06, 2.4801521057868204e-05,
    0.00019841269863171557, 0.0013888888917367081, 0.008333333333330039, 0.041666666666623824,
    0.16666666666666669, 0.5000000000000001,
)
# (2 atanh(s) - 2 s) / s^3 in s^2, for |s| <= 3 - 2 sqrt(2)
LOG = (
    0.13088034850927555, 0.13268638369266825, 0.15386244737621665, 0.18181795547521137,
    0.22222222392581045, 0.28571428570799784, 0.40000000000000885, 0.6666666666666666,
)
# (sin(r) - r) / r^3 and (cos(r) - 1) / r^2 in r^2, for |r| <= pi / 4
SIN = (
    1.5917848524808262e-10, -2.5051127944014188e-08, 2.755731608381636e-06, -0.00019841269836722418,
    0.008333333333330925, -0.16666666666666666,
)
COS = (
    -1.1367793938832811e-11, 2.087588326175103e-09, -2.7557315544387844e-07, 2.4801587293630193e-05,
    -0.0013888888888880693, 0.04166666666666664, -0.5,
)
# fmt: on

# Constants in pieces so short that their products with a small whole number are exact.
LOG_2 = (0.6931471803691238, 1.9082149292705877e-10)
HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
LARGEST_ANGLE = 1e5

# Adding this rounds to a whole number, and leaves it in the lowest bits.
ROUNDER = 1.5 * 2.0**52
MANTISSA_BITS = 52
EXPONENT_BIAS = 1023
ONE_BITS = EXPONENT_BIAS << MANTISSA_BITS
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


def function(code: Code, name: str, x: Lanes) -> Lanes:
    """A function by its usual name. The rarer ones come from the C library, a lane at a time."""
    match name:
        case "exp" | "log" | "tanh":
            return {"exp": exp, "log": log, "tanh": tanh}[name](x)
        case "sin" | "cos":
            return sine(code, x, cosine=name == "cos")
        case "tan":
            return sine(code, x) / sine(code, x, cosine=True)
    return code.lanewise(lambda one: code.library("tgamma" if name == "gamma" else name, one), x)


def exp(x: Lanes, correction: Lanes | float = 0.0) -> Lanes:
    """e to the power of x plus a tiny correction."""
    rest, first, second = _reduce(at_most(at_least(x, -750.0), 720.0), correction)
    return polynomial((*EXP, 1.0, 1.0), rest) * first * second


def tanh(x: Lanes) -> Lanes:
    rest, first, second = _reduce(2.0 * at_most(abs(x), 20.0), 0.0)
    scale = first * second
    grown = (rest + rest * rest * polynomial(EXP, rest)) * scale + (scale - 1.0)
    size = grown / (grown + 2.0)
    return where(x < 0.0, -size, size)


def log(x: Lanes) -> Lanes:
    coarse, middle, fine = _log_in_pieces(x)
    return _with_log_limits(x, coarse + (middle + fine))


def power(base: Lanes, exponent: Lanes) -> Lanes:
    """exp(exponent * log(base)), with the product carried to extra precision."""
    size = abs(base)
    coarse, middle, fine = _log_in_pieces(size)
    log_head = _head(coarse + middle + fine)
    log_tail = ((coarse - log_head) + middle) + fine
    head = _head(exponent)
    product, correction = head * log_head, (exponent - head) * log_head + exponent * log_tail
    rough = exponent * _with_log_limits(size, log_head)
    in_range = abs(rough) < 750.0
    result = exp(where(in_range, product, rough), where(in_range, correction, 0.0))
    result = where(size.equals(1.0), 1.0, result)
    half = (exponent * 0.5).intrinsic("floor")
    parity = where(abs(exponent) > 2.0**60, 0.0, exponent - 2.0 * half)
    negative = where(parity.equals(0.0), result, where(parity.equals(1.0), -result, math.nan))
    return where(exponent.equals(0.0), 1.0, where(base < 0.0, negative, result))


def rough_power(x: Lanes, exponent: float) -> Lanes:
    """x to a power between -1 and 0, within 10%, from the near-logarithm that x's bits are."""
    scaled = (x.bits() >> 32) * round(-exponent * 2**32)
    return (round((1 - exponent) * ONE_BITS) - scaled).from_bits()


def sine(code: Code, x: Lanes, *, cosine: bool = False) -> Lanes:
    rounded = x * (2 / math.pi) + ROUNDER
    quarters, rest = rounded - ROUNDER, x
    for piece in HALF_PI:
        rest = rest - quarters * piece
    square = rest * rest
    odd = rest + rest * square * polynomial(SIN, square)
    even = polynomial((*COS, 1.0), square)
    quadrant = rounded.bits() + int(cosine)
    size = where((quadrant << 63) < 0, even, odd)
    near = where((quadrant << 62) < 0, -size, size)
    far = abs(x) > LARGEST_ANGLE
    name = "cos" if cosine else "sin"
    return code.lanewise(lambda angle: code.library(name, angle), where(far, x, near), only=far)


def gaussian(code: Code, seed: Lanes, counter: Lanes) -> Lanes:
    """A standard normal number that the seed and counter fix: SplitMix64, then Box-Muller."""
    first = _scramble(_scramble(seed.bits()) ^ counter.bits())
    u, v = (2.0 - ((bits >> 12) | ONE_BITS).from_bits() for bits in (first, _scramble(first)))
    return (-2.0 * log(u)).intrinsic("sqrt") * sine(code, 2 * math.pi * v)


def _scramble(bits: Lanes) -> Lanes:
    bits = bits + (0x9E3779B97F4A7C15 - 2**64)
    bits = (bits ^ (bits >> 30)) * (0xBF58476D1CE4E5B9 - 2**64)
    bits = (bits ^ (bits >> 27)) * (0x94D049BB133111EB - 2**64)
    return bits ^ (bits >> 31)


def polynomial(coefficients: Sequence[float], x: Lanes) -> Lanes:
    value = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        value = value * x + coefficient
    return value


def _reduce(x: Lanes, correction: Lanes | float) -> tuple[Lanes, Lanes, Lanes]:
    """r and two powers of two whose product with exp(r) is exp(x). One alone could overflow."""
    rounder = ROUNDER + 2 * EXPONENT_BIAS
    rounded = x * (1 / math.log(2)) + rounder
    twos = rounded - rounder
    rest = x - twos * LOG_2[0] + correction - twos * LOG_2[1]
    first = (rounded.bits() >> 1) << MANTISSA_BITS
    second = (rounded.bits() << MANTISSA_BITS) - first
    return rest, first.from_bits(), second.from_bits()


def _head(x: Lanes) -> Lanes:
    """The leading half of the digits. Two such numbers multiply exactly."""
    return (x.bits() & -(1 << 27)).from_bits()


def _log_in_pieces(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Three terms, the first two exact, that add up to the log of a positive, finite number."""
    subnormal = x < 2.0**-1022
    shifted = where(subnormal, x * 2.0**54, x).bits() + (ONE_BITS - ROOT_HALF_BITS)
    biased = ((shifted >> MANTISSA_BITS) | (0x433 << MANTISSA_BITS)).from_bits()
    twos = biased - where(subnormal, 2.0**52 + EXPONENT_BIAS + 54, 2.0**52 + EXPONENT_BIAS)
    mantissa = ((shifted & ((1 << MANTISSA_BITS) - 1)) + ROOT_HALF_BITS).from_bits()
    below, above = mantissa - 1.0, mantissa + 1.0
    inverse = 1.0 / above
    s_head, above_head = _head(below * inverse), _head(above)
    above_tail = mantissa - (above_head - 1.0)
    s_tail = (below - s_head * above_head - s_head * above_tail) * inverse
    s = s_head + s_tail
    fine = 2.0 * s_tail + twos * LOG_2[1] + s * (s * s) * polynomial(LOG, s * s)
    return twos * LOG_2[0], 2.0 * s_head, fine


def _with_log_limits(x: Lanes, usual: Lanes) -> Lanes:
    below = where(x.equals(0.0), -math.inf, math.nan)
    return where(x > 0.0, where(x < math.inf, usual, x), below)
