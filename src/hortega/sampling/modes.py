"""Telling separate answers apart among draws."""

import numpy as np

from hortega.core.arrays import Floats, Integers

LEAST_SHARE = 0.01
# Between two answers the draws are this many times sparser than in either. For two normal
# distributions that is a distance of about five sds.
DEPTH = 15.0
FEWEST_IN_WINDOW = 10


def separate(points: Floats) -> list[Integers]:
    """The draws of each answer among points (coordinate, draw), the largest first.

    Answers are separate if a valley parts them along some coordinate, since that is when one
    interval would span values that the posterior rules out.
    """
    found, left = [], [np.arange(points.shape[1])]
    while left:
        members = left.pop()
        valleys = [
            _valley(row, LEAST_SHARE * points.shape[1] / len(members)) for row in points[:, members]
        ]
        row = int(np.argmax([depth for depth, _ in valleys]))
        if valleys[row][0] < DEPTH:
            found.append(members)
        else:
            below = points[row, members] < valleys[row][1]
            left += [members[below], members[~below]]
    return sorted(found, key=len, reverse=True)


def _valley(draws: Floats, share: float) -> tuple[float, float]:
    """The depth and the place of the deepest valley with at least a share on either side."""
    # A chain that lingered repeats a value, which is no sign of a peak.
    ordered = np.unique(draws)
    size = max(int(share * len(ordered) / 2), FEWEST_IN_WINDOW)
    if len(ordered) <= 4 * size:
        return 0.0, 0.0
    widths = ordered[size:] - ordered[:-size]
    left, right = np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1]
    depths = widths[size:-size] / np.maximum(left[: -2 * size], right[2 * size :])
    window = ordered[(first := size + int(depths.argmax())) : first + size + 1]
    gap = int(np.diff(window).argmax())
    return float(depths.max()), float(window[gap : gap + 2].mean())
