"""What the package raises and warns with."""

import inspect
import itertools
import traceback
import warnings
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._report import Report


def _is_in_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).split(".")[0] in {
        __package__,
        "IPython",
        "xarray",
        "dask",
        "distributed",
    }


class NdkeepError(Exception):
    """The base of every error that ndkeep raises."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows: the caller's own lines, and the message. The way through a library tells nothing."""
        frames = [(frame, line) for frame, line in traceback.walk_tb(self.__traceback__) if not _is_in_library(frame)]
        lines = []
        for frame in traceback.StackSummary.extract(iter(frames)):
            place = "the cell" if frame.name == "<module>" else frame.name
            lines.append(f"In {place}, line {frame.lineno}: {printable(frame.line or '')}")
        return [*lines, f"{type(self).__name__}: {self}"]


class UsageError(NdkeepError):
    """The recipe or an argument is wrong, and nothing was touched."""


class RunError(NdkeepError):
    """A run stopped, or more files failed than it allows. `report` has the details."""

    def __init__(self, message: str, report: "Report | None" = None) -> None:
        super().__init__(message)
        self.report = report


class NdkeepWarning(UserWarning):
    """A query gives a result that may not be what was meant."""


LanceNdError = NdkeepError


def explained(message: str, hint: str | None, excerpt: str | None = None) -> str:
    return "\n".join(line for line in [printable(message), excerpt, hint and f"hint: {printable(hint)}"] if line)


def warn(message: str) -> None:
    """Warns at the line that has called into this package."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    own = itertools.takewhile(_is_in_library, frames)
    warnings.warn(printable(message), NdkeepWarning, stacklevel=len(list(own)) + 1)


def printable(text: str) -> str:
    """Spells out control characters, so that a file's name cannot move a terminal's cursor."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
