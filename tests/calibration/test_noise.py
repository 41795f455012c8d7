import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from hortega.model.noise import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REFERENCES = {
    "normal": lambda m, s: stats.norm(m, s),
    "lognormal": lambda m, s: stats.lognorm(s, scale=m),
    "student": lambda m, s: stats.t(4, m, s),
    "laplace": lambda m, s: stats.laplace(m, s),
    "loglaplace": lambda m, s: stats.loglaplace(1 / s, scale=m),
    "arcsinh": lambda m, s: stats.johnsonsu(-np.arcsinh(m) / s, 1 / s),
    "gamma": lambda m, s: stats.gamma(s**-2, scale=m * s**2),
    "poisson": lambda m, s: stats.poisson(m),
    "negbinomial": lambda m, s: stats.nbinom(s, s / (s + m)),
}


def arguments(name, prediction, scale, **options):
    family = FAMILIES[name]
    scaled = {"scale": scale} if family.scale else {}
    return {"prediction": prediction, **scaled, **family.options, **options}


@pytest.mark.parametrize("name", REFERENCES)
@given(st.floats(0.5, 30), st.floats(0.3, 3), st.integers(1, 12))
def test_densities_and_tails_match_scipy(name, prediction, scale, y):
    family, given = FAMILIES[name], arguments(name, prediction, scale)
    truth, counts = REFERENCES[name](prediction, scale), FAMILIES[name].support == "counts"
    density = truth.logpmf(y) if counts else truth.logpdf(y)
    assert family.log_density(y, given) == pytest.approx(density, abs=1e-9)
    assert np.exp(family.log_tail(y, given, upper=False)) == pytest.approx(truth.cdf(y))
    assert np.exp(family.log_tail(y, given, upper=True)) == pytest.approx(truth.sf(y - counts))


def test_lognormal_density_is_of_the_value_not_of_its_log():
    density = FAMILIES["lognormal"].log_density(10.0, arguments("lognormal", 10.0, 1.0))
    assert density == pytest.approx(-3.2215, abs=1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_draws_follow_the_distribution_function(name):
    family, count = FAMILIES[name], 20_000
    draws = family.draw(arguments(name, np.full(count, 3.0), 0.9), np.random.default_rng(0))
    for y in (0.0 if name == "boxcox" else 1.0, 3.0, 5.0):
        share = np.exp(family.log_tail(y, arguments(name, 3.0, 0.9), upper=False))
        assert (draws <= y).mean() == pytest.approx(
            share, abs=5 * (share * (1 - share) / count) ** 0.5
        )


@pytest.mark.parametrize("power", [0.3, 0.5, 1.0])
@pytest.mark.parametrize("prediction", [-1.0, 0.0, 2.0])
def test_boxcox_mass_at_zero_and_density_above_it_sum_to_one(power, prediction):
    family, given = FAMILIES["boxcox"], arguments("boxcox", prediction, 1.5, power=power, level=3.0)

    def density(y):
        return float(np.exp(family.log_likelihood(y, given, -int(family.censors_zero and y == 0))))

    above = integrate.quad(density, 0, 3)[0] + integrate.quad(density, 3, np.inf)[0]
    assert density(0.0) + above == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "poisson"])
def test_a_negative_scale_is_impossible(name):
    family, given = FAMILIES[name], arguments(name, 3.0, -1.0)
    assert not np.isfinite(family.log_density(2.0, given))
    assert not np.isfinite(family.log_density(2.0, family.of_mean(given, 2.0, 4.0, 0.5)))
