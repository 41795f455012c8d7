import numpy as np
import pytest
from scipy import stats

from hortega.model.distributions import PRIOR_FAMILIES
from hortega.model.parser import parse_model
from hortega.model.priors import Prior, wide_prior

REFERENCES = {
    "normal": ((1, 2), stats.norm(1, 2)),
    "lognormal": ((2, 0.5), stats.lognorm(0.5, scale=2)),
    "uniform": ((-1, 3), stats.uniform(-1, 4)),
    "loguniform": ((0.1, 10), stats.loguniform(0.1, 10)),
    "halfnormal": ((2,), stats.halfnorm(scale=2)),
    "halfcauchy": ((2,), stats.halfcauchy(scale=2)),
    "gamma": ((3, 2), stats.gamma(3, scale=0.5)),
    "exponential": ((2,), stats.expon(scale=0.5)),
    "weibull": ((1.5, 2), stats.weibull_min(1.5, scale=2)),
    "beta": ((2, 3), stats.beta(2, 3)),
    "cauchy": ((1, 2), stats.cauchy(1, 2)),
    "laplace": ((1, 2), stats.laplace(1, 2)),
    "loglaplace": ((2, 0.5), stats.loglaplace(2, scale=2)),
}
SHARES = np.array([1e-4, 0.2, 0.5, 0.9, 1 - 1e-4])


@pytest.mark.parametrize("family", PRIOR_FAMILIES)
@pytest.mark.parametrize("kept", [(0, 1), (0.1, 0.6), (0.7, 1), (0, 0.3)])
def test_priors_agree_with_scipy_whole_and_truncated(family, kept):
    arguments, reference = REFERENCES[family]
    lower, upper = reference.ppf(kept)
    prior, mass = Prior(family, arguments, lower, upper), kept[1] - kept[0]
    x = reference.ppf(kept[0] + mass * SHARES)
    np.testing.assert_allclose(prior.quantile(SHARES), x, rtol=1e-8)
    np.testing.assert_allclose(prior.cdf(x), SHARES, rtol=1e-8)
    np.testing.assert_allclose(prior.log_density(x), reference.logpdf(x) - np.log(mass), atol=1e-10)
    assert prior.median == pytest.approx(x[2])
    assert prior.quantile([0, 1]) == pytest.approx([lower, upper], abs=1e-12)
    assert (prior.log_density([lower - 1, upper + 1, np.nan]) == -np.inf).all()
    assert parse_model(f"k ~ {prior}").priors["k"] == prior


def test_a_far_tail_keeps_its_digits():
    prior, reference = Prior("normal", (0, 1), lower=20), stats.truncnorm(20, np.inf)
    np.testing.assert_allclose(prior.quantile(SHARES), reference.ppf(SHARES), rtol=1e-10)
    assert prior.log_density(20.1) == pytest.approx(reference.logpdf(20.1))


@pytest.mark.parametrize("value", [1e-9, 3.0, 0.0, -250.0])
def test_a_wide_prior_is_centred_on_its_value_and_keeps_a_positive_one_positive(value):
    prior = wide_prior(value)
    assert prior.median == value
    assert (prior.cdf(0) == 0) == (value > 0)
    assert prior.cdf(10 * abs(value)) < 0.9
