"""Finds out where datasets disagree, by reading no further than the first difference."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .. import _filters
from . import kinds, misfits
from .array import Reader
from .layout import Layout
from .outline import Integers, Variable
from .runs import Runs


def _differences(one: Any, other: Any) -> Any:
    return (one != other) & ~(pd.isna(one) & pd.isna(other))


def _batches(reader: Reader, count: int) -> Iterator[Integers]:
    """The first is small, since what differs at all mostly differs at once. Little is read in one request."""
    is_little = count <= 100 and count * math.prod(reader.sizes.values()) <= 1 << 18
    first, length = 0, count if is_little else min(8, reader.steps_per_request())
    while first < count:
        yield np.arange(first, min(count, first + length))
        first, length = first + length, reader.steps_per_request()


def first_that_differs(layout: Layout, variable: Variable, datasets: Integers) -> int | None:
    """The first of these datasets whose variable is not that of the one that they start with."""
    for dimension in variable.dimensions:
        sizes = variable.sizes(dimension)[datasets]
        if (sizes != sizes[0]).any():
            return int(datasets[(sizes != sizes[0]).argmax()])
    reader, first = layout.whole_reader(variable, datasets), None
    for batch in _batches(reader, len(datasets) if len(datasets) > 1 else 0):
        values = reader.read(batch).reshape(len(batch), -1)
        first = values[:1].copy() if first is None else first
        if (differs := _differences(values, first).any(axis=1)).any():
            return int(datasets[batch[differs.argmax()]])
    return None


def check_index(layout: Layout, variable: Variable) -> None:
    """Raises unless every dataset with this dimension has the same coordinate for it."""
    name, sizes = variable.name, layout.sizes[variable.name]
    datasets, field = np.flatnonzero(variable.has), _filters.field(name)
    first = int(datasets[0])
    remedies = [f"join along it with concat_dim={name!r}"] if layout.is_new and not layout.coordinate else []
    remedies.append(f"pad by position with drop_variables={name!r}")
    if (unfit := (sizes >= 0) & (sizes != sizes[first])).any():
        other = int(unfit.argmax())
        what = f"{name} has {sizes[first]} values in {{0}}, and {sizes[other]} in {{1}}"
        raise misfits.misfit(layout.outline, what, (first, other), f"{field}.dim_sizes[1] = {sizes[first]}", *remedies)
    if (differing := first_that_differs(layout, variable, datasets)) is not None:
        ours, theirs = layout.whole_reader(variable, np.array([first, differing])).read(np.arange(2))
        at = int(_differences(ours, theirs).argmax())
        what = f"the coordinate {name} differs: value {at + 1} is {ours[at]!s} in {{0}}, and {theirs[at]!s} in {{1}}"
        literal = str(ours[at]) if ours.dtype.kind in "iuf" else _filters.text(str(ours[at]))
        is_spelled = pd.notna(ours[at]) and ours.dtype.kind != "m" and not kinds.has_model_times(variable)
        filter = f"{field}.values[{at + 1}] = {literal}" if is_spelled else None
        raise misfits.misfit(layout.outline, what, (first, differing), filter, *remedies)


def check_shared_steps(layout: Layout, variable: Variable, reader: Reader, giving: Runs, others: Runs) -> None:
    """Raises unless the `others` have the values that the reader gives for their steps."""
    to, owner, start = others.steps()
    theirs = layout.reader(variable, Runs.of_steps(np.arange(len(to)), owner, start), len(to))
    for batch in _batches(theirs, len(to)):
        steps, positions = np.unique(to[batch], return_inverse=True)
        differs = _differences(theirs.read(batch), reader.read(steps)[positions]).reshape(len(batch), -1).any(axis=1)
        if differs.any():
            at = batch[differs.argmax()]
            giver = giving.owner[(giving.to <= to[at]) & (to[at] < giving.to + giving.length)][0]
            what = f"{{0}} and {{1}} overlap in {layout.along}, and their {variable.name} differs"
            remedies = [f"leave it out with drop_variables={variable.name!r}", 'pass overlap="first" or "last"']
            raise misfits.misfit(layout.outline, what, (int(giver), int(owner[at])), None, *remedies)
