"""Decides which dataset gives each variable at each step."""

import numpy as np

from .. import _filters
from . import comparing, misfits, steps
from .array import Reader
from .backend import Overlap
from .layout import Layout
from .outline import Flags, Integers, Variable
from .roles import Roles
from .runs import Runs


class Placing:
    def __init__(self, layout: Layout, roles: Roles, overlap: Overlap) -> None:
        self._layout, self._roles, self._overlap = layout, roles, overlap
        self._shared_out: dict[bytes, tuple[Runs, Runs]] = {}
        self.steps = self._arrange()

    def _arrange(self) -> steps.Steps:
        layout = self._layout
        by_key = steps.Steps.in_order(np.flatnonzero(layout.lengths), layout.lengths)
        if layout.coordinate is None or not by_key.count:
            return by_key
        values = layout.reader(layout.coordinate, by_key.runs, by_key.count).read(np.arange(by_key.count))
        return steps.by_coordinate(values, layout.lengths, self._roles.contents(), self._overlap, self._overlapping)

    def share_out(self, has: Flags) -> tuple[Runs, Runs]:
        """As `Steps.shared_out`. Most variables are in the same datasets."""
        if (key := np.packbits(has).tobytes()) not in self._shared_out:
            self._shared_out[key] = self.steps.shared_out(has)
        return self._shared_out[key]

    def place(self, variable: Variable) -> tuple[Reader, int | None]:
        """Gives its reader, and the axis that has the steps, if any does."""
        layout = self._layout
        giving, others = self.share_out(variable.has)
        stepless = np.flatnonzero(variable.has & layout.lacks_dimension)
        if not self._roles.is_stepped(variable):
            if (dataset := self._giver_for_all(variable, giving, stepless)) is not None:
                return layout.whole_reader(variable, np.array([dataset])), None
        elif len(stepless) and len(giving.owner):
            raise self._nowhere_to_put(variable, int(giving.owner[0]), int(stepless[0]))
        reader = layout.reader(variable, giving, self.steps.count)
        if len(others.owner) and self._overlap not in ("first", "last") and variable.name != layout.along:
            comparing.check_shared_steps(layout, variable, reader, giving, others)
        return reader, variable.dimensions.index(layout.along) if layout.along in variable.dimensions else 0

    def _giver_for_all(self, variable: Variable, giving: Runs, stepless: Integers) -> int | None:
        """A dataset whose values of a variable without the dimension hold for every step."""
        # What a dataset with an empty dimension says goes for no step.
        datasets = np.concatenate([stepless, np.flatnonzero(variable.has & (self._layout.lengths > 0))])
        if variable.is_index or not len(datasets):
            return int(variable.has.argmax())
        if (differing := comparing.first_that_differs(self._layout, variable, datasets)) is not None:
            if len(stepless):
                raise self._nowhere_to_put(variable, differing, int(stepless[0]))
            return None
        is_general = len(stepless) > 0 or variable.name in self._roles.of_dimensions
        return int(datasets[0]) if is_general or giving.length.sum() == self.steps.count else None

    def _overlapping(self, one: int, other: int) -> Exception:
        what = f"{{0}} and {{1}} overlap in {self._layout.along}"
        return misfits.misfit(self._layout.outline, what, (one, other), None, 'pass overlap="first", "last" or "keep"')

    def _nowhere_to_put(self, variable: Variable, other: int, stepless: int) -> Exception:
        along = self._layout.along
        what = f"{variable.name} differs between {{0}} and {{1}}, which has no {along} to put it at"
        remedy = f"leave it out with drop_variables={variable.name!r}"
        filter = f"{_filters.field(along)} IS NOT NULL" if self._layout.coordinate else None
        return misfits.misfit(self._layout.outline, what, (other, stepless), filter, remedy)
