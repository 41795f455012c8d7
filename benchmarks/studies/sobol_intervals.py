"""How often the 95% intervals of Sobol' indices hold the true value, and how large errors are."""

import warnings

import numpy as np

import hortega as ht
from hortega.microglia import study

KINDS = ("first", "total")
SEEDS = 200


def ishigami() -> tuple[ht.Model, dict, np.ndarray]:
    model = ht.parse_model("y = sin(a) + 7*sin(b)^2 + 0.1*c^4*sin(a)\na = 1\nb = 1\nc = 1")
    a, b, both = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * (1 / 18 - 1 / 50)
    truth = np.array([[a, b, 0], [a + both, b, both]]) / (a + b + both)
    return model, {"bounds": dict.fromkeys("abc", (-np.pi, np.pi))}, truth


def product(factors: list[str], prior: str, own: np.ndarray) -> tuple[ht.Model, dict, np.ndarray]:
    """A product of independent factors, each with variance `own` times its squared mean."""
    lines = [f"y = {'*'.join(factors)}", *(f"x{i} ~ {prior}" for i in range(len(own)))]
    truth = np.array([own, own / (1 + own) * np.prod(1 + own)]) / (np.prod(1 + own) - 1)
    return ht.parse_model("\n".join(lines)), {"priors": True}, truth


def g_function() -> tuple[ht.Model, dict, np.ndarray]:
    weights = np.array([0, 1, 4.5, 9, 99, 99, 99, 99])
    factors = [f"(abs(4*x{i} - 2) + {w})/{1 + w}" for i, w in enumerate(weights)]
    return product(factors, "uniform(0, 1)", 1 / (3 * (1 + weights) ** 2))


def lognormal() -> tuple[ht.Model, dict, np.ndarray]:
    powers = np.array([1, 0.7, 0.4, 0.1])
    factors = [f"x{i}^{power}" for i, power in enumerate(powers)]
    return product(factors, "lognormal(1, 0.5)", np.expm1((0.5 * powers) ** 2))


def microglia() -> tuple[ht.Model, dict, np.ndarray]:
    """With no formula to go by, the truth is a run of a million samples at a tight tolerance."""
    found = ht.sobol(study.model(), 14, samples=10**6, rtol=1e-7, seed=SEEDS)
    return study.model(), {"until": 14}, found.table.loc[list(found.ranges), KINDS].to_numpy().T


def main() -> None:
    warnings.simplefilter("ignore", ht.HortegaWarning)
    print("function, samples, share of intervals that cover, largest error of any index and seed")
    for case in (ishigami, g_function, lognormal, microglia):
        model, options, truth = case()
        for samples in (1000, 8192):
            covered, errors = [], []
            for seed in range(SEEDS):
                found = ht.sobol(model, samples=samples, seed=seed, workers=1, **options)
                table = found.table.loc[list(found.ranges)]
                for kind, true in zip(KINDS, truth, strict=True):
                    covered.append((table[f"{kind}_low"] <= true) & (true <= table[f"{kind}_high"]))
                    errors.append(np.abs(table[kind] - true))
            print(f"{case.__name__}, {samples}, {np.mean(covered):.3f}, {np.max(errors):.1e}")


if __name__ == "__main__":
    main()
