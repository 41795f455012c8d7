import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import hortega as ht
from hortega.cli.main import app
from hortega.cli.options import parse_times

DECAY = "x' = -k*x\nx(0) = 10\nk ~ lognormal(0.5, 1)\nobserve x ~ normal(x, 0.1)\n"
LINE = "x' = -k\nx(0) = 10\nk ~ lognormal(0.5, 1)\nobserve x ~ normal(x, 2)\n"
TIMES = np.arange(1.0, 13.0)


def hortega(line, *more, status=0):
    outcome = CliRunner().invoke(app, [*line.split(), *more])
    assert outcome.exit_code == status, outcome.output
    assert "fault of its own" not in outcome.stderr
    return outcome


def table(line, *more):
    return pd.read_csv(io.StringIO(hortega(line, *more).stdout))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    values = 10 * np.exp(-0.3 * TIMES) + 0.02 * (-1) ** TIMES
    pd.DataFrame({"day": TIMES, "x": values}).to_csv(folder / "data.csv", index=False)
    (folder / "decay.ode").write_text(DECAY)
    (folder / "line.ode").write_text(LINE)
    (folder / "two.ode").write_text("x' = a + 2*b\nx(0) = 0\na = 1\nb = 1\n")
    (folder / "explosive.ode").write_text("x' = x^2\nx(0) = 1\n")
    (folder / "typo.ode").write_text("x' = -rate*x\nx(0) = 1\nrat = 1\n")
    (folder / "clocks.csv").write_text("day,hour,x\n1,24,5\n2,48,3\n")
    ht.calibrate(ht.parse_model(DECAY), folder / "data.csv", seed=1).save(folder / "fit.nc")
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_data_prints_long_csv_that_reads_back():
    read = ht.read_data(table("data data.csv --variables x=cells"))
    assert read.variables == ("cells",)
    assert list(read.table["time"]) == list(TIMES)


def test_simulate_takes_values_starts_and_times():
    found = table("simulate decay.ode --times 0:2:0.5,4 --set k=2 --initial x=3")
    assert list(found["time"]) == [0, 0.5, 1, 1.5, 2, 4]
    np.testing.assert_allclose(found["x"], 3 * np.exp(-2 * found["time"]), rtol=1e-4)


def test_sensitivity_gives_the_analytic_shares():
    found = table("sensitivity two.ode --until 1 --bounds a=0:1 --bounds b=0:1 --seed 1")
    assert dict(zip(found["parameter"], found["total"], strict=True)) == pytest.approx(
        {"b": 0.8, "a": 0.2}, abs=0.02
    )


def test_fit_matches_the_library_with_files_in_either_order(tmp_path):
    saved = [str(tmp_path / name) for name in ("fit.nc", "fit.svg", "fit.csv")]
    found = table("fit decay.ode data.csv --seed 1", *(f"--out={name}" for name in saved))
    assert found["mean"][0] == pytest.approx(ht.load("fit.nc").table.loc["k", "mean"], rel=1e-12)
    assert ht.load(saved[0]).converged
    assert "<svg" in Path(saved[1]).read_text(encoding="utf-8")
    pd.testing.assert_frame_equal(pd.read_csv(saved[2]), found)


def test_fit_by_optimisation_saves_a_model(tmp_path):
    hortega("fit data.csv decay.ode --method mle --out", str(tmp_path / "best.ode"))
    assert ht.read_model(tmp_path / "best.ode").parameters["k"] == pytest.approx(0.3, abs=0.003)


def test_a_fit_that_does_not_converge_is_shown_and_fails():
    outcome = hortega("fit data.csv decay.ode --method metropolis --steps 50", status=1)
    assert outcome.stdout.startswith("parameter,")
    assert "not converged" in outcome.stderr


def test_forecast_and_scenario_from_a_saved_fit():
    assert table("forecast fit.nc")["time"].max() == 18
    found = table("forecast fit.nc --times 5 --scenario", "at t = 1: x = x/2")
    assert found["difference"][0] == pytest.approx(-5 * np.exp(-1.5), rel=0.03)


def test_identify_compare_and_design():
    assert table("identify fit.nc")["identifiable"].all()
    assert list(table("compare data.csv line.ode decay.ode --ess 400")["model"]) == [
        "decay",
        "line",
    ]
    assert table("design fit.nc --times 1:12 --target k")["time"][0] in (3, 4)  # near 1/k


@pytest.mark.parametrize("method", ["default", "sindy", "ensemble-dbn"])
def test_discover_prints_a_model_that_follows_the_data(method):
    text = hortega(f"discover data.csv --method {method} --degree 1 --seed 1").stdout
    model = ht.parse_model(text)
    curve = ht.simulate(model, [4], seed=1).values.item()
    assert curve == pytest.approx(10 * np.exp(-1.2), rel=0.15)


def test_export_to_sbml_and_petab(tmp_path):
    hortega("export decay.ode --out", sbml := str(tmp_path / "decay.xml"))
    assert table("simulate --times 2", sbml)["x"][0] == pytest.approx(10 / np.e, rel=1e-5)
    hortega("export data.csv decay.ode --out", str(tmp_path / "petab"))
    found = table("fit --method mle", str(tmp_path / "petab/problem.yaml"))
    assert found["estimate"][0] == pytest.approx(0.3, abs=0.003)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("simulat decay.ode", 2, "Did you mean 'simulate'"),
        ("simulate decay.ode --untl 3", 2, "--until"),
        ("simulate decay.ode", 2, "--until or --times"),
        ("simulate decay.ode --until nan", 2, "after the start"),
        ("simulate decay.ode --times 0:1e9", 2, "at most 1,000,000"),
        ("simulate decay.ode --times 0:1:0", 2, "not a range"),
        ("simulate decay.ode --times soon", 2, "needs a number"),
        ("simulate decay.ode --until 1 --set k", 2, "NAME=VALUE"),
        ("simulate decay.ode --until 1 --set kk=1", 2, "Did you mean 'k'"),
        ("simulate decay.ode --until 1 --workers 0", 2, "workers"),
        ("simulate typo.ode --until 1", 2, "Did you mean 'rat'"),
        ("simulate missing.ode --until 1", 2, "No such file"),
        ("simulate explosive.ode --until 2", 1, "Error:"),
        ("data clocks.csv", 2, "--time"),
        ("data data.csv --out data.csv --overwrite", 2, "is an input"),
        ("fit data.csv decay.ode --out fit.nc", 2, "--overwrite"),
        ("fit data.csv decay.ode --out fit.doc", 2, ".nc"),
        ("fit data.csv decay.ode --out data.csv/fit.nc", 2, "not a writable folder"),
        ("fit data.csv decay.ode --method metropolys", 2, "Did you mean 'metropolis'"),
        ("fit data.csv", 2, "one model"),
        ("fit decay.ode", 2, "table"),
        ("forecast fit.nc --kind observations", 2, "Did you mean 'observation'"),
        ("forecast fit.nc decay.ode", 2, "holds its own model"),
        ("discover data.csv --threshold 1", 2, "--threshold is not an option"),
        ("run data.csv clocks.csv", 2, "both tables"),
        ("run data.csv decay.ode --out data.csv", 2, "Not a directory"),
        ("run data.csv decay.ode --scenario nonsense", 2, "nonsense"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(line, status, message):
    outcome = hortega(line, status=status)
    assert message in outcome.stderr
    assert outcome.stdout == ""


def test_a_range_of_times_is_round_and_includes_its_end():
    assert parse_times("0:0.3:0.1, 7") == [0, 0.1, 0.2, 0.3, 7]


def test_a_cluster_gives_the_same_result_as_threads():
    from dask.distributed import LocalCluster

    line = "sensitivity two.ode --until 1 --samples 512 --seed 1"
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **options) as cluster:
        remote = hortega(line, "--scheduler", cluster.scheduler_address).stdout
    assert remote == hortega(line).stdout
