"""The models that the engine is raced on, each with the end of its run."""

from collections.abc import Mapping

import numpy as np

import hortega as ht
from hortega.microglia import study


def _model(text: str) -> ht.Model:
    return ht.parse_model(text.replace("; ", "\n"))


SMALL = {
    "Lotka-Volterra": (20, """
        x' = a*x - b*x*y; y' = d*x*y - c*y
        a = 0.55; b = 0.028; c = 0.8; d = 0.024; x(0) = 33; y(0) = 6"""),
    "SEIR": (100, """
        S' = -b*S*I/1000; E' = b*S*I/1000 - s*E; I' = s*E - g*I; R' = g*I
        b = 0.5; s = 0.2; g = 0.1; S(0) = 990; E(0) = 0; I(0) = 10; R(0) = 0"""),
    "FitzHugh-Nagumo": (20, """
        v' = c*(v - v^3/3 + w); w' = -(v - a + b*w)/c
        a = 0.2; b = 0.2; c = 3; v(0) = -1; w(0) = 1"""),
    "Monod growth": (24, """
        X' = m*S/(K + S)*X - D*X; S' = D*(F - S) - m*S/(K + S)*X/Y
        m = 0.8; K = 2; D = 0.2; F = 10; Y = 0.5; X(0) = 0.1; S(0) = 10"""),
    "Gompertz with a drug": (40, """
        V' = a*V*log(K/V) - e*C*V; C' = -k*C
        a = 0.1; K = 2000; e = 0.05; k = 0.3; V(0) = 10; C(0) = 5"""),
    "toggle switch": (10, """
        u' = a/(1 + v^n) - u; v' = b/(1 + u^m) - v
        a = 5; b = 3; n = 2.5; m = 1.5; u(0) = 2; v(0) = 0.5"""),
    "driven pendulum": (20, """
        x' = v; v' = -g*sin(x) - c*v + F*cos(w*t)
        g = 1; c = 0.3; F = 0.4; w = 0.7; x(0) = 1; v(0) = 0"""),
    "Lorenz (untuned)": (3, """
        x' = s*(y - x); y' = x*(r - z) - y; z' = x*y - b*z
        s = 10; r = 28; b = 2.667; x(0) = 1; y(0) = 1; z(0) = 1"""),
    "Goodwin (untuned)": (30, """
        x' = a/(1 + z^10) - b*x; y' = c*x - d*y; z' = e*y - f*z
        a = 1; b = 0.4; c = 1; d = 0.4; e = 1; f = 0.4; x(0) = 0.1; y(0) = 0.2; z(0) = 1"""),
}  # fmt: skip


def small() -> Mapping[str, tuple[ht.Model, float]]:
    """Small models that are not stiff. Those marked untuned had no part in any setting."""
    typed = {name: (_model(text), end) for name, (end, text) in SMALL.items()}
    return {"microglia": (study.model(), 14), **typed}


def stiff() -> Mapping[str, tuple[ht.Model, float]]:
    """Problems from Hairer and Wanner, Solving Ordinary Differential Equations II."""
    robertson = """
        a' = -k1*a + k3*b*c; b' = k1*a - k3*b*c - k2*b^2; c' = k2*b^2
        k1 = 0.04; k2 = 3e7; k3 = 1e4; a(0) = 1; b(0) = 0; c(0) = 0"""
    hires = """
        y1' = -k1*y1 + k2*y2 + k6*y3 + o; y2' = k1*y1 - (k2 + k3)*y2
        y3' = -(k6 + k1)*y3 + k2*y4 + k5*y5; y4' = k3*y2 + k1*y3 - (k4 + k2)*y4
        y5' = -(k5 + k1)*y5 + k2*(y6 + y7); y6' = -kp*y6*y8 + k4*y4 + k1*y5 - k2*y6 + km*y7
        y7' = kp*y6*y8 - (k2 + km + ks)*y7; y8' = -kp*y6*y8 + (k2 + km + ks)*y7
        k1 = 1.71; k2 = 0.43; k3 = 8.32; k4 = 0.69; k5 = 0.035; k6 = 8.32; kp = 280; km = 0.69
        ks = 0.69; o = 0.0007; y1(0) = 1; y2(0) = 0; y3(0) = 0; y4(0) = 0; y5(0) = 0; y6(0) = 0
        y7(0) = 0; y8(0) = 0.0057"""
    van_der_pol = "x' = v; v' = mu*(1 - x^2)*v - x; mu = 1000; x(0) = 2; v(0) = 0"
    return {
        "Robertson": (_model(robertson), 1e5),
        "HIRES": (_model(hires), 321.8122),
        "van der Pol": (_model(van_der_pol), 2000),
    }


def brusselator(cells: int) -> ht.Model:
    """Reaction and diffusion along a line: stiff and sparse, with two states for each cell."""
    lines = [f"A = 1; B = 3; D = {(cells + 1) ** 2 / 50}"]
    u, v = (
        ["1", *(f"u{i}" for i in range(cells)), "1"],
        ["3", *(f"v{i}" for i in range(cells)), "3"],
    )
    for i in range(1, cells + 1):
        lines += [
            f"{u[i]}' = A + {u[i]}^2*{v[i]} - (B + 1)*{u[i]}"
            f" + D*({u[i - 1]} - 2*{u[i]} + {u[i + 1]})",
            f"{v[i]}' = B*{u[i]} - {u[i]}^2*{v[i]} + D*({v[i - 1]} - 2*{v[i]} + {v[i + 1]})",
            f"{u[i]}(0) = {1 + 0.9 * np.sin(2 * np.pi * i / (cells + 1))}; {v[i]}(0) = 3",
        ]
    return _model("\n".join(lines))


def scattered(
    model: ht.Model, count: int, names: list[str] | None = None, spread: float = 0.2
) -> dict[str, np.ndarray]:
    """Parameters drawn evenly from within a share of their nominal values."""
    rng = np.random.default_rng(0)
    chosen = names or model.dynamic_parameters
    return {
        name: model.parameters[name] * (1 + spread * rng.uniform(-1, 1, count)) for name in chosen
    }
