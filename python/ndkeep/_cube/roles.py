"""What each variable is for, which decides whether it has the cube's dimension."""

from collections.abc import Iterable

import numpy as np

from .. import _references
from . import kinds
from .layout import Layout
from .outline import Variable


class Roles:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        outline = layout.outline
        everything = outline.variables.values()
        listed = _references.named("", {"coordinates": outline.coordinates}, ["coordinates"], outline.variables)
        self.coordinates = {*listed, *self._named(everything, ["coordinates"])}
        # The coordinates of the other dimensions.
        self.indexes = [each for each in everything if each.is_index and each.name != layout.along]
        # These hold for a dimension, and so for every dataset that has the dimension.
        self.of_dimensions = {index.name for index in self.indexes} | self._named(self.indexes, ["bounds"])
        self._of_steps = {layout.along} | self._named([layout.coordinate] if layout.coordinate else [], kinds.BOUNDS)
        describing = self._named(everything, [*kinds.BOUNDS, "grid_mapping"])
        self._auxiliary = self.coordinates | self.of_dimensions | self._of_steps | describing

    def _named(self, owners: Iterable[Variable], keys: list[str]) -> set[str]:
        return {name for owner in owners for name in kinds.references(self._layout.outline, owner, keys)}

    def is_stepped(self, variable: Variable) -> bool:
        """Whether it has the dimension, whatever its values are."""
        layout = self._layout
        if variable.name in self._of_steps or any(layout.along in kind.dimensions for kind in variable.kinds):
            return True
        return layout.is_new and variable.name not in self._auxiliary and bool(layout.lengths[variable.has].any())

    def contents(self) -> list[frozenset[str]]:
        """For each dataset, the names of its data variables that have the dimension."""
        outline = self._layout.outline
        data = [
            each for each in outline.variables.values() if each.name not in self._auxiliary and self.is_stepped(each)
        ]
        names = np.array([each.name for each in data], object)
        has = np.array([each.has for each in data], bool).reshape(len(data), len(outline.labels))
        patterns, pattern_of_dataset = np.unique(has.T, axis=0, return_inverse=True)
        distinct = [frozenset(names[pattern]) for pattern in patterns]
        return [distinct[position] for position in pattern_of_dataset.ravel()]
