"""`simulate` as its callers see it."""

import numpy as np
import pytest

import hortega as ht

DECAY = "x' = -k*x; k = 1; x(0) = 1"


def test_the_start_is_at_zero_and_times_keep_their_order(solve):
    for times in ([2, 3], [0, 1, 1, 2], [3, 0, 2, 3, 1]):
        assert solve(DECAY, times)[0] == pytest.approx(np.exp(-np.array(times)), rel=1e-6)


def test_small_states_keep_their_relative_accuracy(solve):
    assert solve("x' = -x; x(0) = 1e-9", [10])[0, 0] == pytest.approx(4.54e-14, rel=1e-3, abs=0)
    found = solve("x' = -x; big' = 1; x(0) = 1e-12; big(0) = 1e12", [20])[0, 0]
    assert found == pytest.approx(1e-12 * np.exp(-20), rel=1e-3, abs=0)


def test_a_state_that_is_only_rounding_error_does_not_stall(solve):
    text = "d' = (x + 0.1)*3 - x*3 - 0.3; x' = cos(t); x(0) = 1; d(0) = 0"
    assert abs(solve(text, [20], max_steps=5000)[0, 0]) < 1e-12


def test_a_root_is_followed_down_to_zero(solve):
    assert solve("x' = -sqrt(x); x(0) = 1", [1.9, 3])[0] == pytest.approx([0.0025, 0], abs=1e-8)


def test_a_steep_logistic_is_one_and_then_zero(solve):
    text = "f = 1/(1 + exp(-k*(t - 3))); k = -500; x' = f; x(0) = 0"
    assert solve(text, [0, 6], outputs=["f"])[0].tolist() == [1, 0]


def test_a_blow_up_names_its_time_and_spares_other_samples(processor, model_of):
    model = model_of("x' = x^2; x(0) = 1")
    with pytest.raises(ht.SimulationError, match=r"at t = 1, where x = .*Check"):
        ht.simulate(model, [2])
    with pytest.warns(ht.HortegaWarning, match="1 of 3 samples failed"):
        run = ht.simulate(model, [2], initial={"x": [0.1, 1, 0.25]})
    assert run.failed.tolist() == [False, True, False]
    np.testing.assert_allclose(run["x"][:, 0], [0.125, np.nan, 0.5], rtol=1e-6)


def test_an_undefined_rate_names_its_state(solve):
    with pytest.raises(ht.SimulationError, match="rate of y is not a finite number at t = 0"):
        solve("x' = 1; y' = log(x - 1); x(0) = 0; y(0) = 0", [1])


def test_a_start_follows_its_parameter_every_time(model_of):
    model = model_of("x' = -x; x(0) = p; p = 5")
    runs = [ht.simulate(model, [0, 1], {"p": 20}) for _ in range(2)]
    assert runs[0]["x"][0] == 20
    assert runs[0]["x"].equals(runs[1]["x"])
    assert ht.simulate(model, [0])["x"].item() == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {"k": np.nan}}, "parameter k is nan"),
        ({"initial": {"x": [1, np.inf]}}, "start of x is inf in sample 1"),
        ({"parameters": {"K": 1}}, "Did you mean 'k'"),
        ({"parameters": {"k": "fast"}}, "must be a number"),
        ({"parameters": {"k": [1, 2]}, "initial": {"x": [1, 2, 3]}}, "k has 2, x has 3"),
        ({"parameters": {"k": [[1]]}}, "flat list"),
        ({"parameters": [1]}, "by name"),
        ({"times": [-1]}, "starts at t = 0"),
        ({"times": [1, np.nan]}, "no value at t = nan"),
        ({"times": []}, "at least one"),
        ({"rtol": 0}, "rtol"),
        ({"atol": -1}, "atol"),
        ({"workers": 0}, "workers"),
        ({"outputs": ["y"]}, "y"),
        ({"times": np.arange(1e5), "parameters": {"k": np.ones(10**5)}}, "limit"),
    ],
)
def test_bad_arguments_are_named(model_of, options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.simulate(model_of(DECAY), **{"times": [1], **options})


def test_a_sample_does_not_depend_on_its_neighbours_or_on_workers(processor, model_of):
    model = model_of("x' = k*(cos(t) - x^3); k = 1; x(0) = 0; when x > 0.9: x = 0.5")
    k = 10 ** np.random.default_rng(0).uniform(-1, 1.5, 6000)
    alone, shared, backwards = (
        ht.simulate(model, [1, 4, 9], {"k": values}, workers=workers).values
        for values, workers in ((k, 1), (k, 3), (k[::-1], 2))
    )
    np.testing.assert_array_equal(alone, shared)
    np.testing.assert_array_equal(alone, backwards[:, ::-1])
    np.testing.assert_array_equal(
        alone[:, 7], ht.simulate(model, [1, 4, 9], {"k": k[7]}).values[:, 0]
    )


def test_a_run_has_its_dimensions_and_any_named_expression(model_of):
    model = model_of(f"{DECAY}; twice = 2*x")
    single, batch = ht.simulate(model, [1, 2]), ht.simulate(model, [1, 2], {"k": [1.0]})
    assert (single["x"].dims, batch["x"].dims) == (("time",), ("sample", "time"))
    assert batch["twice"].values == pytest.approx(2 * np.exp([[-1, -2]]))
    assert single.table.loc[2, "x"] == pytest.approx(np.exp(-2))
    assert ht.simulate(model, [1], {"k": []})["x"].shape == (0, 1)


def test_a_variable_may_be_called_time_or_sample(model_of):
    model = model_of("time' = 2; sample' = time; time(0) = 0; sample(0) = 0")
    run = ht.simulate(model, [1, 2], initial={"time": [0, 1]})
    assert run["time"].values == pytest.approx(np.array([[2, 4], [3, 5]]))
    assert run.to_xarray()["sample"].values == pytest.approx(np.array([[1, 4], [2, 6]]))
    assert run.table.reset_index().shape == (4, 4)


def test_conditions_choose_their_values(model_of):
    model = model_of(f"{DECAY}; k[treated] = 2; x(0)[treated] = 3")
    assert ht.simulate(model, [1], condition="treated")["x"].item() == pytest.approx(3 * np.exp(-2))
    with pytest.warns(ht.HortegaWarning, match="Did you mean 'treated'"):
        assert ht.simulate(model, [1], condition="treatd")["x"].item() == pytest.approx(np.exp(-1))
    with pytest.raises(ht.InputError, match="only in some conditions"):
        ht.simulate(model_of("x' = -k*x; x(0) = 1; k[a] = 1; k[b] = 2"), [1])


def test_discrete_time_iterates_and_takes_doses(solve):
    assert solve("x[t+1] = x/2; x(0) = 8; at t = 2: x = x + 6", [0, 1, 2, 4])[0].tolist() == [
        8,
        4,
        8,
        2,
    ]
    with pytest.raises(ht.InputError, match="steps of 1"):
        solve("x[t+1] = x/2; x(0) = 8", [0.5])


def test_process_noise_has_its_variance_and_is_independent(processor, model_of):
    model = model_of("x[t+1] ~ normal(0.5*x, 2); y[t+1] ~ normal(0, 1); x(0) = 0; y(0) = 0")
    count = 100_000
    x, y = ht.simulate(model, [1, 2, 30], initial={"x": np.zeros(count)}, seed=3).values
    np.testing.assert_allclose(x.var(axis=0), [4, 5, 16 / 3], rtol=6 * np.sqrt(2 / count))
    assert np.abs((x * y).mean(axis=0)).max() < 6 * np.sqrt(6 / count)
    assert np.mean(y**4) == pytest.approx(3, abs=6 * np.sqrt(96 / y.size))


def test_an_expression_is_never_worked_out_from_changed_arrays(model_of):
    k = np.array([1.0, 2.0])
    run = ht.simulate(model_of(f"{DECAY}; twice = 2*x"), [1], {"k": k})
    k[0] = 5
    with pytest.raises(ht.InputError, match="have changed"):
        run["twice"]


def test_a_table_in_time_may_start_at_its_steady_state():
    model = ht.parse_model(
        "x' = interpolate(t, [0, 5], [1, 8]) - x\nx(0) = 0\nstart at steady state"
    )
    expected = 1 + 1.4 * (3 - 1 + np.exp(-3))
    assert ht.simulate(model, [0, 3], rtol=1e-9)["x"].values == pytest.approx([1, expected])


def test_the_gamma_function_may_drive_an_equation():
    from scipy import integrate, special

    expected = integrate.quad(lambda s: special.gamma(s + 1) * np.exp(s - 3), 0, 3)[0]
    model = ht.parse_model("x' = factorial(t) - x\nx(0) = 0")
    assert ht.simulate(model, [3], rtol=1e-9)["x"].values == pytest.approx([expected], rel=1e-7)
