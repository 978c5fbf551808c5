"""Puts the datasets in order along the cube's dimension."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .backend import Overlap
from .outline import Flags, Integers
from .runs import Runs, counting_within


@dataclass(frozen=True)
class Steps:
    count: int
    runs: Runs  # Of datasets, in the order of the steps. Several may have the same step.
    prefers_last: bool = False

    @classmethod
    def in_order(cls, datasets: Integers, lengths: Integers) -> "Steps":
        return cls(int(lengths.sum()), Runs.one_after_another(datasets, lengths[datasets]))

    def shared_out(self, has: Flags) -> tuple[Runs, Runs]:
        """Among the datasets that have a variable: the runs that give it, and those whose steps another gives."""
        runs = self.runs.where(has[self.runs.owner])
        if self.runs.length.sum() == self.count:
            return runs, runs.where(np.zeros(0, np.int64))
        to, owner, start = runs.steps()
        order = np.lexsort((-owner if self.prefers_last else owner, to))
        is_first = np.diff(to[order], prepend=-1) > 0
        giving, others = (Runs.of_steps(to[at], owner[at], start[at]) for at in (order[is_first], order[~is_first]))
        return giving, others


def by_coordinate(
    values: Any,
    lengths: Integers,
    contents: Sequence[frozenset[str]],
    overlap: Overlap,
    refusal: Callable[[int, int], Exception],
) -> Steps:
    """`values` are those of all datasets in turn, and `contents` the names of each one's data variables."""
    ranks, distinct = pd.factorize(values, sort=True)
    owner, start = np.repeat(np.arange(len(lengths)), lengths), counting_within(lengths)
    is_known = ranks >= 0
    slopes = np.diff(ranks[is_known])[np.diff(owner[is_known]) == 0]
    if (slopes <= 0).all() and slopes.any():
        ranks = np.where(is_known, len(distinct) - 1 - ranks, ranks)

    # Datasets without any value come last, and meet no other.
    low, high = len(distinct) + np.arange(len(lengths)), np.full(len(lengths), -1)
    np.minimum.at(low, owner[is_known], ranks[is_known])
    np.maximum.at(high, owner[is_known], ranks[is_known])
    high = np.maximum(low, high)
    order = np.argsort(low, kind="stable")
    meets_earlier = np.concatenate([[False], low[order][1:] <= np.maximum.accumulate(high[order])[:-1]])
    if not meets_earlier.any():
        return Steps.in_order(order[lengths[order] > 0], lengths)

    if overlap == "error":
        # Between two texts lies nothing, so there each value is a range of its own.
        spans = (
            (ranks[is_known], ranks[is_known], owner[is_known])
            if _is_text(distinct)
            else (low, high, np.arange(len(low)))
        )
        for rivals in _rivals(contents):
            if pair := _two_that_meet(*(each[rivals[spans[2]]] for each in spans)):
                raise refusal(*pair)

    # Datasets that meet are sorted together. A value that one has twice makes two steps, and so does a missing one.
    cluster = np.empty(len(lengths), np.int64)
    cluster[order] = np.cumsum(~meets_earlier)
    is_alone = (np.bincount(cluster)[cluster] == 1)[owner]
    key = np.where(is_alone, start, np.where(is_known, ranks, len(distinct) + np.arange(len(ranks))))
    family = _families(contents)[owner] if overlap == "keep" else owner
    repeat = pd.Series(key).groupby([cluster[owner], family, key]).cumcount().to_numpy()
    places = np.stack([repeat, key, cluster[owner]])
    sorting = np.lexsort(places)
    to = np.empty(len(ranks), np.int64)
    to[sorting] = np.concatenate([[0], np.cumsum(np.diff(places[:, sorting]).any(axis=0))])
    runs = Runs.of_steps(to, owner, start)
    return Steps(int(to.max()) + 1, runs.where(np.argsort(runs.to)), prefers_last=overlap == "last")


def _is_text(values: Any) -> bool:
    return len(values) > 0 and isinstance(values[0], str)


def _rivals(contents: Sequence[frozenset[str]]) -> Iterator[Flags]:
    """Groups of datasets of which no two may meet, because one has no variable that the other lacks."""
    kinds, distinct = pd.factorize(pd.Series(contents))
    for one, other in itertools.combinations_with_replacement(range(len(distinct)), 2):
        smaller, larger = sorted([distinct[one], distinct[other]], key=len)
        # A dataset of which `project` has left only coordinates adds nothing to one that has values.
        if smaller <= larger and (smaller or len(distinct) == 1):
            yield (kinds == one) | (kinds == other)


def _two_that_meet(low: Integers, high: Integers, owner: Integers) -> tuple[int, int] | None:
    order = np.argsort(low, kind="stable")
    low, high, owner = low[order], high[order], owner[order]
    meetings = np.flatnonzero((low[1:] <= high[:-1]) & (owner[1:] != owner[:-1]))
    return (int(owner[meetings[0]]), int(owner[meetings[0] + 1])) if len(meetings) else None


def _families(contents: Sequence[frozenset[str]]) -> Integers:
    """A number for each dataset, which is the same for those that are linked by a variable."""
    kinds, distinct = pd.factorize(pd.Series(contents))
    family = np.arange(len(distinct))
    for one, other in itertools.combinations(range(len(distinct)), 2):
        if distinct[one] & distinct[other]:
            family[family == family[other]] = family[one]
    return np.asarray(family[kinds], np.int64)
