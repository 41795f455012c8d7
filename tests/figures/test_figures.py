import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text

from hortega.figures.charts import draw_bars, draw_heat_map
from hortega.figures.distributions import draw_distributions, draw_pairs
from hortega.figures.panels import Band, Line, Panel, Points, draw_panels, grouped_points
from hortega.figures.style import PlainNumbers, export

AWKWARD = ["<b>x</b>", "=1+1", "$a_b$", r"$\nonsense{$", "_hidden", "小胶质"]
DRAWS = {name: np.random.default_rng(1).normal(size=200) for name in AWKWARD}
FIGURES = {
    "panels": lambda: draw_panels([Panel(grouped_points(range(6), range(6), AWKWARD))]),
    "bars": lambda: draw_bars(AWKWARD, range(6)),
    "heat map": lambda: draw_heat_map(np.eye(6), AWKWARD, AWKWARD),
    "distributions": lambda: draw_distributions(DRAWS),
    "pairs": lambda: draw_pairs(DRAWS),
}


def texts_in(figure):
    root = ElementTree.fromstring(export(figure, "svg"))
    return {element.text for element in root.iter("{http://www.w3.org/2000/svg}text")}


@pytest.mark.parametrize("kind", FIGURES)
def test_names_stay_text_and_inside_the_figure(kind):
    figure = FIGURES[kind]()
    assert set(AWKWARD) <= texts_in(figure)
    with pytest.warns(UserWarning, match="Glyph"):
        figure.canvas.draw()
        boxes = [t.get_window_extent() for t in figure.findobj(Text) if t.get_text() in AWKWARD]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)


def test_drawing_is_repeatable_and_changes_no_setting():
    before = dict(matplotlib.rcParams.copy())
    assert export(FIGURES["bars"](), "svg") == export(FIGURES["bars"](), "svg")
    assert FIGURES["bars"]()._repr_png_().startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams.copy()) == before


def test_pyplot_is_never_imported():
    code = (
        "import sys; from hortega.figures.charts import draw_bars;"
        "draw_bars(['a'], [1])._repr_png_(); sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[], [np.nan] * 2, [np.inf, 1], [3, 3], [0, 1e308]])
def test_degenerate_numbers_can_be_drawn(values):
    x = range(len(values))
    layers = [Band(x, values, values), Line(x, values), Points(x, values, error=values)]
    draws = {"a": values, "b": values}
    for figure in (
        draw_panels([Panel(layers, log_y=None)]),
        draw_bars(list(x), values),
        draw_heat_map(np.reshape(values, (-1, 1)), list(x), ["a"]),
        draw_distributions(draws),
        draw_pairs(draws),
    ):
        assert export(figure, "svg").startswith(b"<?xml")


def test_a_density_on_a_log_axis_matches_its_prior():
    draws = np.random.default_rng(2).lognormal(0, 2, 200_000)

    def log_density(x):
        return -(np.log(x) ** 2) / 8 - np.log(x * np.sqrt(8 * np.pi))

    (axes,) = draw_distributions({"k": draws}, {"k": log_density}).axes
    prior, posterior = (line.get_ydata() for line in axes.lines)
    assert axes.get_xscale() == "log"
    np.testing.assert_allclose(posterior, prior, atol=0.01)


def test_a_large_table_gives_a_small_file_and_keeps_its_extremes():
    y = np.random.default_rng(3).normal(size=300_000)
    figure = draw_panels([Panel([Points(np.arange(len(y)), y)])])
    assert len(export(figure, "svg")) < 600_000
    assert figure.axes[0].lines[0].get_ydata().max() == y.max()


def test_what_is_left_out_is_said():
    assert "The first 40 of 50 rows" in texts_in(draw_bars(range(50), range(50)))


@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e6))
def test_ticks_can_be_told_apart(start, step):
    labels = PlainNumbers().format_ticks([start + step * k for k in range(5)])
    assert len(set(labels)) == 5


@pytest.mark.parametrize(("upper", "cut"), [(20, False), (1e6, True)])
def test_a_band_that_would_flatten_the_data_is_cut_and_says_so(upper, cut):
    x = [1, 2, 3]
    figure = draw_panels([Panel([Band(x, [0, 0, 0], [2, 5, upper]), Points(x, [1, 3, 9])])])
    assert ("band runs off the scale" in texts_in(figure)) == cut
    assert (figure.axes[0].get_ylim()[1] < upper) == cut
