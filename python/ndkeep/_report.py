"""What became of a run and of every file."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, Self

from . import _html
from ._errors import RunError, explained

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Problem:
    """A failure, a warning, or the reason why a run stopped."""

    kind: str
    message: str
    hint: str | None = None


def _problem(data: Mapping[str, Any]) -> Problem:
    return Problem(data["kind"], data["message"], data.get("hint"))


@dataclass(frozen=True)
class Counts:
    added: int = 0
    replaced: int = 0
    removed: int = 0
    unchanged: int = 0
    superseded: int = 0
    waiting: int = 0
    failed: int = 0
    held: int = 0

    def __str__(self) -> str:
        return ", ".join(f"{count} {name}" for name, count in asdict(self).items() if count) or "no files"


@dataclass(frozen=True)
class FileResult:
    path: str
    key: str | None
    outcome: Literal["added", "replaced", "removed", "superseded", "held", "waiting", "failed"]
    warnings: tuple[Problem, ...]
    error: Problem | None
    reason: str | None = None  # Why a file with the same content has replaced its dataset.


def _file(data: Mapping[str, Any]) -> FileResult:
    error = _problem(data["error"]) if "error" in data else None
    warnings = tuple(map(_problem, data["warnings"]))
    return FileResult(data["path"], data["key"], data["outcome"], warnings, error, data.get("reason"))


@dataclass(frozen=True)
class Step:
    name: str
    kind: str
    counts: Counts
    result: Mapping[str, Any]  # What a step did that reads no files.
    warnings: tuple[Problem, ...]
    files: tuple[FileResult, ...] = field(repr=False)  # All but the unchanged ones.
    seconds: float = field(default=0.0, compare=False)
    slowest_files: Mapping[str, float] = field(default_factory=dict, repr=False, compare=False)  # Seconds by path.

    def _repr_html_(self) -> str:
        return _html.of_step(self)


def _step(data: Mapping[str, Any]) -> Step:
    warnings, files = tuple(map(_problem, data["warnings"])), tuple(map(_file, data["files"]))
    slowest = {file["path"]: file["seconds"] for file in data["slowest_files"]}
    counts = Counts(**data["counts"])
    return Step(data["name"], data["kind"], counts, data["result"], warnings, files, data["seconds"], slowest)


@dataclass(frozen=True, repr=False)
class Report:
    status: Literal["ok", "files_failed", "stopped", "interrupted"]
    run_id: str
    version_before: int | None
    version_after: int | None
    steps: tuple[Step, ...]
    error: Problem | None
    _data: Mapping[str, Any]

    @classmethod
    def _of(cls, data: Mapping[str, Any]) -> Self:
        steps, error = tuple(map(_step, data["steps"])), data["error"] and _problem(data["error"])
        return cls(data["status"], data["run_id"], data["version_before"], data["version_after"], steps, error, data)

    @property
    def counts(self) -> Counts:
        """Over all steps."""
        return Counts(*(sum(getattr(step.counts, count.name) for step in self.steps) for count in fields(Counts)))

    @property
    def failures(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [
            (step.name, file.path, file.key, file.error.kind, file.error.message, file.error.hint)
            for step in self.steps
            for file in step.files
            if file.error
        ]
        return pd.DataFrame(rows, columns=["step", "path", "key", "kind", "message", "hint"])

    def raise_for_status(self) -> None:
        """Raises `RunError` wherever the command would exit with anything but 0."""
        if self.error:
            raise RunError(explained(self.error.message, self.error.hint), self)
        if self.status != "ok":
            path, error = next((file.path, file.error) for step in self.steps for file in step.files if file.error)
            message = f"{self.counts.failed} file(s) failed, such as {path}: {error.message}"
            raise RunError(explained(message, error.hint), self)

    def to_dict(self) -> dict[str, Any]:
        """The report as `--json` prints it."""
        return copy.deepcopy(dict(self._data))

    def __repr__(self) -> str:
        return f"<ndkeep.Report {self.status}: {self.counts}>"

    def _repr_html_(self) -> str:
        return _html.of_report(self, is_plan=self._data["plan"])
