import hashlib
import html
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import hortega as ht
from hortega.cli.main import app
from hortega.workflow import steps
from hortega.workflow.findings import describe_data
from hortega.workflow.timing import round_times, usual_horizon

pytestmark = pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")


def page_of(analysis):
    return analysis.report.read_text(encoding="utf-8")


def test_the_findings_quote_the_better_model_and_the_true_curve(analysis):
    assert analysis.ok
    assert analysis.record.lead.name == "decay"
    quoted = re.search(r"At day 12, the typical x is forecast at (\S+) mg", analysis.headline)
    assert float(quoted[1]) == pytest.approx(10 * np.exp(-3.6), rel=0.05)
    assert "Of 2 values kept back, 1 lie" in analysis.headline
    assert page_of(analysis).index(quoted[0]) < page_of(analysis).index("<figure>")


def test_the_scenario_matches_its_analytic_effect(analysis):
    table = analysis.tables["scenarios"]
    effect = 10 * (np.exp(-0.6 - 0.6 * 2) - np.exp(-0.3 * 4))
    assert table.loc[table["time"] == 4, "difference"].item() == pytest.approx(effect, rel=0.03)


def test_every_table_and_figure_is_saved_and_linked(analysis):
    folder, page = analysis.report.parent, page_of(analysis)
    files = {f.relative_to(folder).as_posix() for f in folder.rglob("[!.]*") if f.is_file()}
    assert set(re.findall(r'class="file" href="([^"]+)"', page)) == files - {"report.html"}
    for name, table in analysis.tables.items():
        assert len(pd.read_csv(folder / f"{name}.csv")) == len(table)
    saved = pd.read_csv(folder / "forecast.csv")
    np.testing.assert_allclose(saved["median"], analysis.table["median"], rtol=1e-12)
    assert len(list(folder.glob("figures/*.png"))) == page.count("<figure>")
    np.testing.assert_array_equal(
        ht.load(folder / "fit-decay.nc").draws, analysis.fits["decay"].draws
    )


def test_names_stay_text_in_the_page_the_figures_and_a_spreadsheet(analysis):
    folder = analysis.report.parent
    assert not re.search("<[bi]>", page_of(analysis) + analysis._repr_html_().split("<table")[0])
    figure = (folder / "figures/data.svg").read_text(encoding="utf-8")
    assert all(f">{html.escape(name)}<" in figure for name in ("<b>x</b>", "=1+1", "$a_b$"))
    for file in folder.glob("*.csv"):
        assert not re.search(r'(^|,)"?=', file.read_text(encoding="utf-8"), re.MULTILINE), file
    assert "=1+1" in set(ht.read_data(folder / "observations.csv").table["study"])


def test_the_page_names_its_inputs_by_hash_and_not_by_folder(analysis, inputs):
    assert hashlib.sha256((inputs / "data.csv").read_bytes()).hexdigest() in page_of(analysis)
    assert inputs.name not in page_of(analysis)


def test_the_printed_command_gives_the_same_numbers(analysis, monkeypatch):
    command = html.unescape(re.search(r"<pre>hortega (.*)</pre>", page_of(analysis))[1])
    monkeypatch.chdir(analysis.report.parent)
    repeats = []
    real = ht.run
    monkeypatch.setattr(
        ht, "run", lambda d, m, _, **k: repeats.append(real(d, m, **k)) or repeats[0]
    )
    assert CliRunner().invoke(app, [*shlex.split(command), "--workers", "2"]).exit_code == 0
    for name in ("forecast", "scenarios", "design"):
        np.testing.assert_array_equal(*(a.tables[name].to_numpy() for a in (repeats[0], analysis)))


def test_a_failed_step_is_reported_and_loses_nothing_else(inputs, tmp_path, monkeypatch):
    def full(*_, **__):
        raise MemoryError

    monkeypatch.delenv("HORTEGA_DEBUG", raising=False)
    monkeypatch.setattr(steps, "influence", full)
    monkeypatch.setattr(ht.Fit, "plot", full)
    words = ["run", inputs / "data.csv", inputs / "decay.ode", "--out", tmp_path]
    outcome = CliRunner().invoke(app, list(map(str, words)))
    assert outcome.exit_code == 1
    page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    for text in (page.split("<h3>")[0], outcome.stdout):
        assert "Incomplete." in text
        assert "most influential values failed" in text
        assert "figure 'posterior' failed" in text
    assert (tmp_path / "forecast.csv").exists() and (tmp_path / "plan.csv").exists()


def test_a_model_that_fails_leaves_the_others(inputs):
    def hopeless(data, seed):
        raise ht.AnalysisError("No start could be solved.")

    analysis = ht.run(inputs / "data.csv", [hopeless, inputs / "decay.ode"], ess=400)
    assert analysis.failures == {"Fitting hopeless": "No start could be solved."}
    assert list(analysis.fits) == ["decay"]
    assert not analysis.ok


def test_each_condition_gets_its_own_forecast(inputs):
    times, rates = np.array([1.0, 2, 4]), {"fast": 0.6, "slow": 0.2}
    data = pd.concat(
        pd.DataFrame({"condition": name, "time": times, "x": 10 * np.exp(-rate * times)})
        for name, rate in rates.items()
    )
    model = ht.read_model(inputs / "decay.ode").with_lines("k differs by condition")
    table = ht.run(data, model, ess=400, seed=1).table.query("kind == 'curve' and time == 6")
    expected = {name: 10 * np.exp(-6 * rate) for name, rate in rates.items()}
    assert dict(table["median"].droplevel([0, 2])) == pytest.approx(expected, rel=0.05)


def test_a_petab_problem_stands_for_data_and_model(inputs, tmp_path):
    data = ht.read_data(inputs / "data.csv", ignore="study")
    analysis = ht.run(ht.write_petab(ht.read_model(inputs / "decay.ode"), data, tmp_path), ess=400)
    (fit,) = analysis.fits.values()
    assert analysis.ok
    assert fit.table.loc["k", "median"] == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ht.parse_model("y' = -k*y\ny(0) = 1\nk = 1")}, "matches"),
        ({"models": 3}, "must be a Model"),
        ({"until": -1}, "after the start"),
        ({"budget": 0}, "budget"),
        ({"scenarios": "at t = 1: k = 0"}, "needs a model"),
        ({"out": ""}, "must be a path"),
        ({"sed": 1}, "Did you mean 'seed'"),
    ],
)
def test_bad_input_is_refused_before_any_work(inputs, monkeypatch, options, message):
    monkeypatch.setattr("hortega.workflow.analysis.analyse", None)
    with pytest.raises(ht.InputError, match=message):
        ht.run(inputs / "data.csv", **options)


@pytest.mark.parametrize(
    "file",
    [
        "microglia-stroke/counts.csv",
        "influenza-macrophages/data_h5n1_logged.csv",
        "tumour-growth-mice/breast_vol_data.txt",
    ],
)
def test_published_tables_run_unedited_and_without_a_model(suites, tmp_path, file):
    words = ["run", str(suites / "data" / file), "--out", str(tmp_path), "--seed", "1"]
    outcome = CliRunner().invoke(app, words)
    assert outcome.exit_code == 0, outcome.output
    assert "What to measure next" in outcome.stdout
    largest = ht.read_data(suites / "data" / file).table.groupby("variable")["value"].max()
    highest = pd.read_csv(tmp_path / "forecast.csv").groupby("variable")["median"].max()
    assert (highest / largest).between(0.3, 10).all()
    assert set(ht.read_model(tmp_path / "discovered.ode").states) == set(largest.index)


@pytest.mark.parametrize(
    ("start", "last", "until"), [(0, 14, 21), (1900, 1920, 1930), (0, 2e-3, 3e-3)]
)
def test_default_times_are_round(start, last, until):
    assert usual_horizon(start, last) == until
    times = round_times(start, until, discrete=False)
    assert (times[0], times[-1]) == (start, until)
    assert last in times and len(times) <= 152


def test_the_data_are_described_with_their_limits_and_turning_points():
    data = ht.read_data({"Time (days)": [0, 1, 2], "x (mg)": ["3", "9", "<2"]})
    assert list(describe_data(data))[1] == (
        "x goes from 3 mg at day 0 to below 2 at day 2, by way of a high of 9 at day 1."
    )
