"""The data-driven paper's figures and tables, redrawn."""

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial

from hortega.figures.charts import draw_bars
from hortega.figures.panels import Layer, Line, Points
from hortega.microglia import recipes
from hortega.microglia.papers import measures
from hortega.microglia.papers.data_driven import COEFFICIENTS, POSTERIOR_MEANS, DataDriven
from hortega.microglia.papers.drawing import alike, bands, held_out, lines, panel, picture, points
from hortega.microglia.papers.measures import CELLS, Curves, at_means, posterior
from hortega.microglia.papers.mechanistic import DAY_5
from hortega.report.parts import CodeBlock, EquationBlock, File, Picture, Section, TableBlock, Text


def section(found: DataDriven) -> Section:
    """The whole paper. A figure has the paper's number where its text gives one."""
    return Section(
        "The data-driven paper",
        [
            "Its Table 1 and Figure 1 are the studies and means shown above.",
            _regression(found),
            _estimates(found),
            _ensemble(found),
            _network(found),
        ],
    )


def _regression(found: DataDriven) -> Section:
    means, days = measures.means(day_5=False), np.linspace(0, 14, 141)
    fitted: list[Layer] = []
    slopes: list[Layer] = []
    for i, (cell, values) in enumerate(means.mean().items()):
        curve = Polynomial.fit(values.index, values, recipes.SLOPE_DEGREES[str(cell)])
        used = found.equations.slopes[cell]
        fitted.append(Line(days, curve(days), str(cell), colour=i))
        slopes += [Line(days, curve.deriv()(days), colour=i), Points(used.index, used, colour=i)]
    model = found.equations.model
    return Section(
        "SINDy",
        [
            picture(
                "data-driven-2",
                "Their Figure 2. Polynomials of degree 4 (M1) and 2 (M2) through the means without "
                "day 5, and their slopes.",
                [
                    panel("Polynomials", fitted, points(means)),
                    panel("Slopes", slopes, ylabel="cells per mm² per day"),
                ],
            ),
            EquationBlock(model, values=True),
            TableBlock(found.equations.table.assign(published=COEFFICIENTS), "sindy_coefficients"),
            File("sindy.ode", str(model), "The equations as a model."),
            Text(
                "With the same counts in hundreds of cells, the same threshold gives:",
                lead="That only linear terms remain is an effect of the unit.",
                tone="caution",
            ),
            CodeBlock(found.rescaled.headline),
            TableBlock(
                found.further,
                "sindy_further_terms",
                "The coefficient in each equation of one further term, added to the linear ones. "
                "0 means that it was eliminated.",
            ),
        ],
    )


def _estimates(found: DataDriven) -> Section:
    rows = {"published": POSTERIOR_MEANS}
    for key, other in found.fits.items():
        rows[key] = {name: float(draws.mean()) for name, draws in posterior(other).items()}
    table, fit = pd.DataFrame(rows).T.rename_axis("estimate"), found.fits["Metropolis"]
    indices = found.indices.table
    bars = draw_bars(
        list(indices.index),
        indices["total"],
        intervals=(indices["total_low"], indices["total_high"]),
        xlabel="generalized total index",
    )
    means = points(measures.counts())
    solutions = [
        panel("SINDy's values", lines(found.solution), means),
        panel("Posterior means", lines(Curves.solved(at_means(fit))), means),
    ]
    forecasts = [
        panel(
            label.capitalize(),
            bands(found.forecasts[key]),
            points(measures.means(day_5=key)),
            held_out(),
        )
        for key, label in DAY_5.items()
    ]
    return Section(
        "SINDy + DE",
        [
            Picture(bars, "data-driven-sobol", "Sobol indices of the six coefficients.", "Bars"),
            TableBlock(indices, "sindy_sobol", rows=0),
            Picture(fit.plot(), "data-driven-posterior", "Priors and posteriors.", "Densities"),
            TableBlock(
                table, "sindy_estimates", "Posterior means. Day 5 is fitted unless it says not."
            ),
            picture(
                "data-driven-fit", "The equations before and after estimation.", alike(solutions)
            ),
            picture(
                "data-driven-10",
                "Their Figure 10. The mean ± 2 sd of 1,000 curves.",
                alike(forecasts),
            ),
        ],
    )


def _ensemble(found: DataDriven) -> Section:
    smooth, ensemble = found.curves.mean(), found.ensemble
    curves = [Line(smooth.index, smooth[cell], cell, colour=i) for i, cell in enumerate(CELLS)]
    solved = [Curves.solved(model, step=1) for model in ensemble.models]
    means = measures.means(day_5=False)
    panels = []
    for cell in CELLS:
        layers: list[Layer] = [
            Line(each.times, each.mean[cell], f"model {i + 1} ({share:.0%})", colour=i + 2)
            for i, (each, share) in enumerate(zip(solved, ensemble.frequencies, strict=True))
        ]
        panels.append(panel(cell, layers, [Points(means.mean().index, means.mean()[cell], "mean")]))
    counts = found.distinct.value_counts().sort_index()
    tally = ", ".join(f"{count} models in {sets:,}" for count, sets in counts.items())
    table = found.repeated.table
    published = found.model_5.table["weight"].rename("Model 5")
    return Section(
        "ESINDy",
        [
            picture(
                "data-driven-3",
                "Their Figure 3. One proxy set: a cubic (M1) and a quadratic (M2) through the "
                "means without day 5, plus noise. Their own draw of the noise was not published.",
                [panel("", curves, points(found.proxy, "proxy"))],
            ),
            TableBlock(ensemble.table, "esindy_models", "The distinct models of 1,000 members."),
            TableBlock(ensemble.inclusion, "esindy_inclusion", rows=0),
            picture(
                "data-driven-12",
                "Their Figure 12. Each distinct model, from the start (5, 5).",
                panels,
            ),
            f"Repeated over {len(found.distinct):,} proxy sets, the library's subsets give "
            f"{tally}. A nonlinear term survives in {found.nonlinear}.",
            TableBlock(
                table.drop(columns="weight").join(published),
                "esindy_weights",
                "How much the answer depends on one draw: each weight's 95% range over the proxy "
                "sets, and the share of them that keep the term.",
            ),
        ],
    )


def _network(found: DataDriven) -> Section:
    shown = points(measures.means(day_5=False)), held_out()
    titles = {"error": "The paper's band", "propagated": "Variance propagated"}
    panels = [panel(title, bands(found.bands[key], 1.96), *shown) for key, title in titles.items()]
    return Section(
        "ESINDy + DBN",
        [
            Picture(
                found.model_5.plot(),
                "data-driven-4",
                "Their Figure 4. The network of Model 5, with its weights.",
                "Arrows from M1 and M2 on one day to both on the next",
            ),
            CodeBlock("\n".join(found.model_5.conditionals.values())),
            picture(
                "data-driven-13",
                "Their Figure 13. Model 5's mean ± 1.96 sd. Their sd is the error on the latest "
                "measured day, so it stops changing after day 14. On the right, noise of a size "
                "that matches those errors is added at each step and carried forward.",
                alike(panels),
            ),
        ],
    )
