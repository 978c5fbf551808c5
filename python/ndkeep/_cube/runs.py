"""Says which part of which dataset, or row, goes to which steps of a cube."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .outline import Flags, Integers, Rows


def counting_within(lengths: Integers) -> Integers:
    """0, 1, 2 and so on, for each of the lengths in turn."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


@dataclass(frozen=True)
class Runs:
    """Each takes `length` steps of its `owner`, from `start` on, to the cube's steps from `to` on."""

    to: Integers
    owner: Integers
    start: Integers
    length: Integers

    @classmethod
    def one_after_another(cls, owners: Integers, lengths: Integers) -> Self:
        return cls(np.cumsum(lengths) - lengths, owners, np.zeros_like(lengths), lengths)

    @classmethod
    def of_steps(cls, to: Integers, owner: Integers, start: Integers) -> Self:
        """Joins the single steps that follow each other on both sides."""
        continues = (np.diff(to) == 1) & (np.diff(owner) == 0) & (np.diff(start) == 1)
        firsts = np.flatnonzero(np.concatenate([[True], ~continues])[: len(to)])
        return cls(to[firsts], owner[firsts], start[firsts], np.diff(firsts, append=len(to)))

    def steps(self) -> tuple[Integers, Integers, Integers]:
        """What `of_steps` takes."""
        within = counting_within(self.length)
        to, owner, start = (np.repeat(each, self.length) for each in (self.to, self.owner, self.start))
        return to + within, owner, start + within

    def where(self, chosen: Flags | Integers) -> "Runs":
        return Runs(self.to[chosen], self.owner[chosen], self.start[chosen], self.length[chosen])

    def in_rows(self, rows: Rows, needed: Flags, offsets: Integers, sizes: Integers) -> "Runs":
        """Turns runs of datasets into runs of their rows. A row whose size is -1 gives the same for every step."""
        candidates = np.flatnonzero(needed)
        candidates = candidates[np.argsort(rows.datasets[candidates], kind="stable")]
        first, end = (np.searchsorted(rows.datasets[candidates], self.owner, side) for side in ("left", "right"))
        row = candidates[np.repeat(first, end - first) + counting_within(end - first)]
        whole = self.where(np.repeat(np.arange(len(self.to)), end - first))
        is_repeated = sizes[row] < 0
        low = np.where(is_repeated, whole.start, np.maximum(whole.start, offsets[row]))
        high = whole.start + whole.length
        high = np.where(is_repeated, high, np.minimum(high, offsets[row] + sizes[row]))
        start = np.where(is_repeated, 0, low - offsets[row])
        return Runs(whole.to + low - whole.start, row, start, high - low).where(high > low)

    def of_selection(self, wanted: Integers) -> "Runs":
        """The runs that give these steps, which are sorted. `to` then counts among them."""
        first, end = np.searchsorted(wanted, self.to), np.searchsorted(wanted, self.to + self.length)
        touched = np.flatnonzero(end > first)
        counts = (end - first)[touched]
        run, to = np.repeat(touched, counts), np.repeat(first[touched], counts) + counting_within(counts)
        return Runs.of_steps(to, self.owner[run], self.start[run] + wanted[to] - self.to[run])
