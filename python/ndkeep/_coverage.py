"""Draws where and when a table's datasets are."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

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


def _usual_pauses(pauses: Any, duration: Any) -> Any:
    """What the neighbours of each pause let one expect, such as the month between two monthly means."""
    lengths = pd.Series(pauses / np.timedelta64(1, "us"))
    before, after = (each.rolling(5, min_periods=3).median().shift() for each in (lengths, lengths[::-1]))
    usual = np.fmax(before, after.sort_index()).clip(lower=0).to_numpy().astype("timedelta64[us]")
    for_few = min(pauses.min(), duration) if duration else pauses.min()
    return np.where(np.isnat(usual), max(for_few, np.timedelta64(0, "us")), usual)


def _bars(starts: Any, ends: Any) -> tuple[Any, Any, Any]:
    """The edges and heights. A bar begins where a dataset does, and reaches to the next bar unless there is a gap."""
    order = np.argsort(starts)
    times, firsts, counts = np.unique(starts[order], return_index=True, return_counts=True)
    reach = np.maximum.accumulate(ends[order])[firsts + counts - 1]
    if len(times) == 1:
        return times, np.maximum(reach, times + np.timedelta64(1, "D")), counts
    intervals, pauses = np.diff(times), times[1:] - reach[:-1]
    duration, span = np.median(reach - times), times[-1] - times[0]
    usual_pause = _usual_pauses(pauses, duration)
    # A gap is clearly longer than that, and wide enough to be seen.
    is_gap = (pauses > usual_pause + (usual_pause + duration) / 2) & (pauses > span / (10 * _BARS))
    # A width of whole intervals gives regular files bars of one height.
    interval = (intervals if is_gap.all() else intervals[~is_gap]).mean()
    width = interval * int(np.ceil(span / _BARS / interval))
    slots = (times - times[0] + interval / 2) // width
    first = np.flatnonzero(np.concatenate([[True], is_gap | (np.diff(slots) > 0)]))
    last = np.append(first[1:], len(times)) - 1
    right = np.maximum(reach + np.append(usual_pause, usual_pause[-1]), times + span / (10 * _BARS))[last]
    right[:-1] = np.where(is_gap[last[:-1]], right[:-1], times[first[1:]])
    return times[first], right, np.add.reduceat(counts, first)
