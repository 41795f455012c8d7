"""The mechanistic paper's figures and tables, redrawn."""

import numpy as np
import pandas as pd

from hortega.figures.charts import draw_bars
from hortega.figures.panels import Line, Panel, Rule
from hortega.microglia import recipes, study
from hortega.microglia.papers import measures
from hortega.microglia.papers.drawing import (
    alike,
    bands,
    held_out,
    over_studies,
    panel,
    picture,
    points,
    studies,
)
from hortega.microglia.papers.measures import CELLS, posterior
from hortega.microglia.papers.mechanistic import DAY_5, TABLE_4, TOP_FIVE, Mechanistic
from hortega.report.parts import EquationBlock, File, Part, Picture, Section, TableBlock, Text


def section(found: Mechanistic) -> Section:
    """The whole paper, with its own numbers for figures and tables."""
    parts = (_data(), _model(found), _sensitivity(found), _estimates(found), _forecasts(found))
    return Section("The mechanistic paper", [*parts, _variant(found)])


def _data() -> Section:
    data = measures.counts()
    wide = data.table.pivot_table("value", ["variable", "study"], "time", sort=False)
    wide = wide.sort_index(axis=1).rename(columns="day {:g}".format).rename_axis(columns=None)
    days = data.table.groupby("study")["time"].agg(
        lambda t: ", ".join(map("{:g}".format, sorted(set(t))))
    )
    return Section(
        "The data",
        [
            TableBlock(
                study.studies().assign(days=days), "studies", "Their Table 1. The eight studies."
            ),
            picture(
                "mechanistic-1", "Their Figure 1. The counts of each study.", [*map(studies, CELLS)]
            ),
            TableBlock(wide, "counts", "Their Figure 1, as a table."),
            picture(
                "mechanistic-2",
                "Their Figure 2. The mean over the studies on each day. Day 5 rests on one study.",
                [panel("", points(data))],
            ),
            TableBlock(data.mean(), "means", "Their Figure 2, as a table."),
        ],
    )


def _model(found: Mechanistic) -> Section:
    model = found.model
    priors = {name: str(prior) for name, prior in model.priors.items()}
    table = pd.DataFrame({"nominal": model.parameters, "prior": priors}).fillna({"prior": ""})
    return Section(
        "The model",
        [
            EquationBlock(model),
            TableBlock(
                table.rename_axis("parameter"),
                "parameters",
                "Their Tables 2 and 3. Values and priors.",
            ),
            over_studies(
                "mechanistic-3",
                "Their Figure 3. The model at its nominal values, over the means and each study. "
                f"M1 overtakes M2 on day {found.nominal.takeover:.2f}.",
                found.nominal,
                measures.counts(),
            ),
        ],
    )


def _sensitivity(found: Mechanistic) -> Section:
    labels = {"jansen": "Jansen's estimator", "uncentred": "equations 4.9-4.13"}
    order = found.indices["jansen"].table.index
    tables = {labels[key]: indices.table.loc[order] for key, indices in found.indices.items()}
    totals = {label: table["total"] for label, table in tables.items()}
    intervals = {
        label: (table["total_low"], table["total_high"]) for label, table in tables.items()
    }
    figure = draw_bars(list(order), totals, intervals=intervals, xlabel="generalized total index")
    caption = "Their Figure 4. Sobol indices of the integrals over 14 days, with 95% intervals."
    return Section(
        "Sensitivity",
        [
            Picture(figure, "mechanistic-4", caption, "Bars of the index of each parameter"),
            TableBlock(pd.DataFrame(totals), "mechanistic_sobol", rows=0),
        ],
    )


def _estimates(found: Mechanistic) -> Section:
    rows, chains = {}, []
    for day_5, label in DAY_5.items():
        fit, printed = found.fits[day_5], found.printed[day_5]
        draws, stuck = posterior(fit), posterior(printed)
        rows[label, "Table 4"] = TABLE_4[day_5]
        rows[label, "noise estimated"] = {name: x.mean() for name, x in draws.items()}
        rows[label, "its posterior sd"] = {name: x.std() for name, x in draws.items()}
        rows[label, "as printed"] = {name: x.mean() for name, x in stuck.items()} | {"sigma": 1}
        steps = np.linspace(recipes.BURN_IN, recipes.STEPS, len(draws["t_M2"]))[::40] / 1000
        layers = [
            Line(steps, draws["t_M2"][::40], "noise estimated", colour=2),
            Line(steps, stuck["t_M2"][::40], "variance 1, as printed", colour=3),
        ]
        rule = Rule(y=TABLE_4[day_5]["t_M2"], label="Table 4", colour="#262626")
        title = label.capitalize()
        chains.append(Panel([*layers, rule], title=title, xlabel="thousand steps", ylabel="t_M2"))
    table = pd.DataFrame(rows).T[[*TOP_FIVE, "sigma"]].rename_axis(["data", "estimate"])
    accepted = " and ".join(str(fit.settings["accepted"]) for fit in found.printed.values())
    parts: list[Part] = [
        Text(
            f"With the variance of 1 that the paper prints, the two chains accept {accepted} of "
            f"{recipes.STEPS:,} proposals, do not converge, and end far from Table 4. The figures "
            "below therefore use one estimated noise level, with density 1/sd.",
            lead="The likelihood as printed does not give Table 4.",
            tone="caution",
        ),
        TableBlock(
            table,
            "mechanistic_estimates",
            "Their Table 4. Posterior means, published and computed.",
        ),
        picture("mechanistic-chains", "The chains of t_M2 under both likelihoods.", alike(chains)),
    ]
    for number, (day_5, label) in enumerate(DAY_5.items(), start=5):
        fit, curves, name = found.fits[day_5], found.fitted[day_5], f"mechanistic-{number}"
        parts += [
            Picture(
                fit.plot(),
                f"{name}a",
                f"Their Figure {number}a. Priors and posteriors {label}.",
                "Densities",
            ),
            Picture(
                fit.plot_pairs(),
                f"{name}b",
                f"Their Figure {number}b. Pairs {label}.",
                "Joint densities",
            ),
            over_studies(
                f"{name}c",
                f"Their Figure {number}c. The model at the posterior means {label}.",
                curves,
                measures.means(day_5=day_5),
            ),
        ]
    return Section("Estimation", parts)


def _forecasts(found: Mechanistic) -> Section:
    short = [
        panel(
            label.capitalize(), bands(found.forecasts[day_5], until=20), points(measures.counts())
        )
        for day_5, label in DAY_5.items()
    ]
    long = panel("", bands(found.forecasts[False]), points(measures.means(day_5=False)), held_out())
    table = measures.counts().table.query("time > 0")
    rows = table[["variable", "time", "value"]].itertuples(index=False)
    inside = sum(abs(found.forecasts[False].distance(*row)) <= 2 for row in rows)
    return Section(
        "Forecasts",
        [
            picture(
                "mechanistic-7",
                "Their Figure 7. The mean ± 2 sd of 1,000 curves, to day 20.",
                alike(short),
            ),
            picture("mechanistic-8", "Their Figure 8. The same without day 5, to day 50.", [long]),
            Text(
                f"It holds {inside} of the {len(table)} counts that the studies report after day "
                "0. To forecast what a new study would find, run the demo.",
                lead="This band is that of the mean curve, not of a measurement.",
                tone="caution",
            ),
        ],
    )


def _variant(found: Mechanistic) -> Section:
    titles = {False: "Fitted up to day 14", True: "Day 35 fitted too"}
    shown = points(measures.means(day_5=False)), held_out()
    panels = [
        panel(titles[key], bands(curves), *shown) for key, curves in found.variant_forecasts.items()
    ]
    low, high = np.quantile(posterior(found.variant[True])["t_off"], [0.025, 0.975])
    curves = found.variant_forecasts[True]
    distances = " and ".join(f"{curves.held_out(cell):+.1f} ({cell})" for cell in CELLS)
    return Section(
        "The suggested variant",
        [
            "The paper expects that an activation to M1 that falls again would hold both counts of "
            "day 35 and let the cells return to baseline. Here it has fallen by half on day t_off, "
            "whose prior is uniform from 14 to 50.",
            EquationBlock(recipes.variant()),
            picture(
                "mechanistic-variant", "The variant's mean ± 2 sd, without day 5.", alike(panels)
            ),
            f"With day 35 fitted, its counts lie {distances} sds from the mean, and t_off is "
            f"between {low:.0f} and {high:.0f} (95%). So activation must last well beyond day 14. "
            "No count shows the fall itself: the return to baseline is the variant's assumption.",
            File("variant.ode", recipes.VARIANT_FILE.read_bytes(), "The variant, to edit and fit."),
        ],
    )
