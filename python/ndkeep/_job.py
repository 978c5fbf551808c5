"""One call of the executable that ends in a report."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import IO, Any, Self, cast

from ._errors import UsageError
from ._process import Messages, StrPath, as_text, environment, executable, flags

Watcher = Callable[[Mapping[str, Any]], None]


def _yaml_value(value: object) -> object:
    match value:
        case timedelta():
            return f"{value // timedelta(microseconds=1)}us"
        case os.PathLike() | date():
            return str(value)
        case Mapping():
            return dict(value)
        case _ if hasattr(value, "tolist"):
            return value.tolist()
    raise UsageError(f"a recipe cannot hold a {type(value).__name__}")


@dataclass(frozen=True)
class Job:
    """A recipe with its variables. It can be sent to another machine."""

    path: str | None
    text: str = field(repr=False)  # For when there is no such file.
    folder: str
    variables: list[str] = field(repr=False)
    settings: Mapping[str, str] = field(default_factory=dict)  # Added to the environment.

    @classmethod
    def of_text(cls, text: str, variables: Mapping[str, object] | None, path: str | None = None) -> Self:
        assignments = [
            f"{name}={_yaml_value(value) if isinstance(value, timedelta) else as_text(value)}"
            for name, value in (variables or {}).items()
        ]
        return cls(path, text, os.getcwd(), assignments)

    @classmethod
    def of(cls, recipe: StrPath | Mapping[str, Any], variables: Mapping[str, object] | None) -> Self:
        if isinstance(recipe, Mapping):
            return cls.of_text(json.dumps(recipe, indent=2, ensure_ascii=False, default=_yaml_value), variables)
        return cls.of_text("", variables, str(Path(recipe).expanduser().absolute()))

    def call(self, command: str, arguments: Sequence[str], watcher: Watcher | None = None) -> Any:
        """Returns what the command prints."""
        is_piped = self.path is None or (self.text != "" and not os.path.exists(self.path))
        recipe = "-" if is_piped else str(self.path)
        arguments = [command, *arguments, *flags(var=self.variables, json=True), "--", recipe]
        folder = self.folder if os.path.isdir(self.folder) else None
        return call(arguments, environment(**self.settings), watcher, self.text if is_piped else "", folder)


def call(
    arguments: Sequence[str],
    variables: Mapping[str, str],
    watcher: Watcher | None,
    text: str = "",
    folder: str | None = None,
) -> Any:
    """Gives the JSON that a command prints for the input `text`. An interrupt stops it cleanly first."""
    messages = Messages()
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            [executable(), *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=variables,
            start_new_session=True,
        )
        try:
            with contextlib.suppress(BrokenPipeError), cast(IO[bytes], child.stdin) as pipe:
                pipe.write(text.encode(errors="surrogateescape"))
            for line in cast(IO[bytes], child.stderr):
                if (progress := messages.take(line)) and watcher:
                    watcher(progress)
            child.wait()
        finally:
            _stop(child)
        output.seek(0)
        if not (printed := output.read()).endswith(b"\n") or child.returncode == 2:
            raise messages.error(child.returncode)
    return json.loads(printed)


def _stop(child: subprocess.Popen[bytes]) -> None:
    """A second interrupt ends it at once, which loses no committed work either."""
    try:
        child.send_signal(signal.SIGINT)
        cast(IO[bytes], child.stderr).close()
        child.wait()
    finally:
        child.kill()
        child.wait()
