"""Draws where and when a table's datasets are."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import NdkeepError, explained

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Extent = Mapping[str, Mapping[str, Any]]

_BARS = 60


def plot(extents: Sequence[Extent]) -> "Figure":
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise NdkeepError(explained("plot_coverage needs matplotlib", "pip install matplotlib")) from error
    placed = [extent for extent in extents if "latitude" in extent and "longitude" in extent]
    # Years that take more than four digits are fill values that nobody declared.
    dated = [extent for extent in extents if "time" in extent and extent["time"]["min"][:4].isdigit()]
    panels = [(draw, found) for draw, found in [(_where, placed), (_when, dated)] if found]
    if not panels:
        raise NdkeepError(explained("the table's stats give no position and no time", "it needs `stats: true`"))
    figure, rows = plt.subplots(1, len(panels), figsize=(5.5 * len(panels), 4), squeeze=False, layout="constrained")
    for axes, (draw, found) in zip(rows[0], panels, strict=True):
        draw(axes, found)
        axes.set_title(f"{len(found):,} of {len(extents):,} datasets", loc="left")
    # A notebook would show it twice, as the open figure and as the cell's result.
    if "inline" in plt.get_backend():
        plt.close(figure)
    return figure


def _where(axes: "Axes", extents: Sequence[Extent]) -> None:
    from matplotlib.collections import PolyCollection

    corners = [
        [extent[axis][end] for axis in ["longitude", "latitude"] for end in ["min", "max"]] for extent in extents
    ]
    ends = np.array(corners, float)
    boxes = np.unique(ends[(ends[:, 0] < ends[:, 1]) | (ends[:, 2] < ends[:, 3])], axis=0)
    axes.add_collection(PolyCollection(list(boxes[:, [[0, 2], [1, 2], [1, 3], [0, 3]]]), alpha=0.15, edgecolors="C0"))
    axes.plot(ends[:, :2].mean(axis=1), ends[:, 2:].mean(axis=1), ".", markersize=4, rasterized=True)
    axes.set(xlabel="longitude", ylabel="latitude")
    axes.grid(alpha=0.3)


def _when(axes: "Axes", extents: Sequence[Extent]) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    starts, ends = (np.array([extent["time"][end] for extent in extents], "datetime64[us]") for end in ["min", "max"])
    left, right, counts = _bars(starts, ends)
    axes.bar(left, counts, right - left, align="edge", linewidth=0.5, edgecolor="C0")
    axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    axes.set(xlabel="time", ylabel="datasets that start")


def _bars(starts: Any, ends: Any) -> tuple[Any, Any, Any]:
    """The edges and heights. A bar reaches to the next one, unless the data has a gap there."""
    order = np.argsort(starts)
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    distinct, firsts, counts = np.unique(starts, return_index=True, return_counts=True)
    reach = reach[firsts + counts - 1]
    pauses = distinct[1:] - reach[:-1]
    # Within a dataset, only the ends are known. Files of one kind follow each other at about one interval.
    usual = max(np.median(pauses), np.timedelta64(0, "us")) if len(pauses) else np.timedelta64(1, "D")
    interval = np.median(np.diff(distinct)) if len(pauses) else usual
    is_gap = pauses > usual + interval / 2
    # Only the longest are drawn, since others would be thinner than a line.
    is_gap &= pauses >= (reach[-1] - distinct[0]) / (10 * _BARS)
    # Each bar has the same number of starting times, so that regular files give bars of one height.
    after_gap = np.concatenate([[True], is_gap])
    since_gap = np.arange(len(distinct)) - np.maximum.accumulate(np.where(after_gap, np.arange(len(distinct)), 0))
    first = np.flatnonzero(since_gap % -(-len(distinct) // _BARS) == 0)
    last = np.append(first[1:], len(distinct)) - 1
    own_end = np.maximum(reach[last] + usual, distinct[last] + interval)
    right = np.where(np.append(is_gap, True)[last], own_end, distinct[np.minimum(last + 1, len(distinct) - 1)])
    return distinct[first], right, np.add.reduceat(counts, first)
