"""Wherever two tables meet, the second is brought to the units of the first, or refused."""

import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.data.units import read_beside

DAYS = np.repeat([0.0, 1, 2, 3], 2)
LEVELS = 10 * np.exp(-0.3 * DAYS) * np.tile([0.97, 1.03], 4)
DECAY = "x' = -k*x; x(0) = 10; k ~ lognormal(0.3, 1); observe x ~ lognormal(x, 0.05)"
AT_DAY_4 = 10 * np.exp(-1.2)
IN_HOURS = {"time (h)": [96], "x (ng/ml)": [1000 * AT_DAY_4]}
IN_DAYS = {"time": [4], "x": [AT_DAY_4]}


@pytest.fixture(scope="module")
def data():
    return ht.read_data({"time": DAYS, "x (mg/l)": LEVELS}, time_unit="days")


@pytest.fixture(scope="module")
def fit(data):
    return ht.calibrate(ht.parse_model(DECAY), data, ess=200, seed=1)


@pytest.mark.parametrize(
    ("unit", "wanted", "factor"),
    [
        ("ng/ml", "mg/l", 1e-3),
        ("ug/mL", "mg/L", 1),
        ("mg/dl", "g/l", 1e-2),
        ("nM", "μmol/l", 1e-3),
        ("cm3", "mm³", 1e3),
        ("mm³", "μl", 1),
        ("cells/mm²", "Cells/cm²", 100),
        ("ml/min", "l/h", 0.06),
        ("%", "%", 1),
    ],
)
def test_values_and_their_sds_are_converted(unit, wanted, factor):
    first = ht.read_data({"time": [0], "variable": ["x"], "value": [1], "unit": [wanted]})
    rows = {"time": [0, 0], "variable": ["x", "y"], "value": [5, 7], "sd": [2, 3]}
    found = read_beside(rows | {"unit": [unit, "g"]}, first)
    assert found.table["value"].tolist() == pytest.approx([5 * factor, 7])
    assert found.table["sd"].tolist() == pytest.approx([2 * factor, 3])
    assert found.units == {"x": wanted, "y": "g"}


@pytest.mark.parametrize(
    ("unit", "wanted"),
    [
        ("ng/ml", "nM"),
        ("copies/ml", "IU/ml"),
        ("log10 copies/ml", "log10 copies/l"),
        ("ng/g", "nmol/mol"),
        ("mM", "mm"),
    ],
)
def test_units_of_other_kinds_are_refused(unit, wanted):
    rows = {"time": [0], "variable": ["x"], "value": [1]}
    with pytest.raises(ht.DataError, match=f"x in {unit}, but .* in {wanted}"):
        read_beside(rows | {"unit": [unit]}, ht.read_data(rows | {"unit": [wanted]}))


def test_a_unit_is_refused_if_the_first_table_has_none():
    with pytest.raises(ht.DataError, match=r"time in hours, but .* no unit .* time_unit="):
        read_beside({"time": ["96 h"], "x": [1]}, ht.read_data(IN_DAYS))


def test_dates_are_counted_from_the_first_tables_first_date(data, tmp_path):
    dates = pd.Timestamp(2024, 2, 27) + pd.to_timedelta(DAYS, "D")
    dated = ht.calibrate(ht.parse_model(DECAY), {"date": dates, "x": LEVELS}, ess=200, seed=1)
    dated.save(tmp_path / "fit.nc")
    later = {"date": ["2024-03-02", "2024-03-04"], "x": [3, 2]}
    assert read_beside(later, ht.load(tmp_path / "fit.nc").data).table["time"].tolist() == [4, 6]
    with pytest.raises(ht.DataError, match="which date is time 0"):
        read_beside(later, data)


def test_a_fit_scores_and_predicts_rows_in_other_units(fit):
    assert np.median(fit.predict(IN_HOURS, seed=1)) == pytest.approx(AT_DAY_4, rel=0.1)
    scores = [fit.log_predictive(rows, seed=1) for rows in (IN_HOURS, IN_DAYS)]
    assert scores[0] == pytest.approx(scores[1])


def test_a_discovery_scores_rows_in_other_units(data):
    found = ht.discover(data, seed=1)
    scores = [found.log_predictive(ht.read_data(rows)) for rows in (IN_HOURS, IN_DAYS)]
    assert scores[0] == pytest.approx(scores[1])


def test_further_data_are_drawn_in_the_forecasts_units(fit):
    (axes,) = ht.forecast(fit, [0, 2, 5], seed=1).plot(data=IN_HOURS).axes
    points = [line.get_xydata() for line in axes.lines]
    points += [collection.get_offsets() for collection in axes.collections]
    assert np.isclose(np.concatenate(points), [4, AT_DAY_4]).all(axis=1).any()


def test_fits_in_different_units_are_not_compared(fit):
    hourly = ht.calibrate(fit.original, {"time (h)": DAYS, "x": LEVELS}, ess=200, seed=1)
    with pytest.raises(ht.DataError, match="time in days, and another in hours"):
        ht.compare({"daily": fit, "hourly": hourly}, seed=1)


def test_a_value_kept_back_at_96_hours_is_at_day_4():
    table, kept_back = {"time": DAYS, "x": LEVELS}, {"time": ["96 h"], "x": [AT_DAY_4]}
    options = {"time_unit": "days", "validation": kept_back, "ess": 200, "seed": 1}
    (row,) = ht.run(table, ht.parse_model(DECAY), **options).record.validation.itertuples()
    assert (row.time, row.inside) == (4, True)
