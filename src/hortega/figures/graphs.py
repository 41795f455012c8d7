"""A graph between two steps of time: who depends on whom."""

from collections.abc import Mapping, Sequence

from hortega.figures import style

MOST_NODES = 16
MOST_LABELS = 16


def draw_steps(
    names: Sequence[str], arrows: Mapping[tuple[str, str], float | None], *, title: str = ""
) -> style.Canvas:
    """Arrows from (parent at t) to (child at t + 1), with their weights. None means nonlinear."""
    title = style.first_of(title, MOST_NODES, len(names), "variables")
    rows = {name: row for row, name in enumerate(names[:MOST_NODES])}
    shown = {ends: weight for ends, weight in arrows.items() if set(ends) <= rows.keys()}
    figure, (axes,) = style.canvas(height=1.3 + 0.6 * len(rows))
    axes.set(xlim=(-0.45, 1.45), ylim=(len(rows) - 0.6, -0.7), xticks=[], yticks=[])
    axes.set_axis_off()
    box = {"boxstyle": "round,pad=0.5", "facecolor": "#F2F2F2", "edgecolor": style.GREY}
    text = {"va": "center", "size": style.FONT, "color": style.INK}
    for x, side, heading in ((-0.03, "right", "time t"), (1.03, "left", "time t + 1")):
        axes.text(x, -0.55, heading, fontdict=text, ha=side, weight="bold")
        for name, row in rows.items():
            axes.text(x, row, style.shorten(name, 16), fontdict=text, ha=side, bbox=box)
    keys = {}
    for (parent, child), weight in shown.items():
        kind = "nonlinear" if weight is None else "raises" if weight > 0 else "lowers"
        colour = style.colour(("raises", "lowers", "nonlinear").index(kind))
        dashes = {"raises": "-", "lowers": "--", "nonlinear": ":"}[kind]
        start, end = rows[parent], rows[child]
        (keys[kind],) = axes.plot([], [], color=colour, ls=dashes)
        look = {"arrowstyle": "-|>", "color": colour, "ls": dashes, "lw": 1.4, "shrinkB": 4}
        axes.annotate("", (1, end), (0, start), arrowprops=look)
        if weight is not None and len(shown) <= MOST_LABELS:
            # Near the parent and staggered, since arrows cross in the middle.
            along = 0.16 + 0.2 * (end + 1) / (len(rows) + 1)
            label = f"{weight:.3g}".replace("-", "−")
            plate = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
            y = start + along * (end - start)
            axes.text(along, y, label, fontdict=text, ha="center", bbox=plate, zorder=4)
    return style.add_header(figure, title, keys)
