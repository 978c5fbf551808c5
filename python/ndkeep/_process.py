"""Runs the executable, and makes sure that no process outlives its use."""

import contextlib
import fcntl
import functools
import importlib.metadata
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Self, cast

from ._errors import NdkeepError, UsageError, explained, printable, warn

StrPath = str | os.PathLike[str]


@functools.cache
def _installed() -> str | None:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("ndkeep") or []:
            if file.name == "ndkeep" and os.path.isfile(path := str(file.locate())):
                return path
    return shutil.which("ndkeep")


def executable() -> str:
    """The one that was installed with this package, unless NDKEEP_EXECUTABLE names another."""
    if found := os.environ.get("NDKEEP_EXECUTABLE") or _installed():
        return found
    raise NdkeepError(explained("the ndkeep executable is missing", "install the package with pip"))


def environment(**extra: str) -> dict[str, str]:
    return {**os.environ, "NDKEEP_FOR_PYTHON": "1", **extra}


def flags(**options: object) -> list[str]:
    """Each option as `--name=value`, so that no value can pass for a flag. A list repeats its flag."""
    arguments = []
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                arguments.append(flag if value is True else f"{flag}={value}")
    return arguments


class Messages:
    """What the executable says on standard error."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._error: dict[str, Any] | None = None
        self._other = ""

    def take(self, line: bytes) -> dict[str, Any] | None:
        """Returns the progress that the line tells, if any. A line of the log that NDKEEP_LOG asks for is passed on."""
        if not line.startswith(b'{"'):
            self._other += line.decode(errors="replace")
            return None
        message = json.loads(line)
        self._error = message.get("error", self._error)
        if "log" in message:
            print(message["log"], file=sys.stderr)
        if "warning" in message:
            self.warnings.append(printable(message["warning"]["message"]))
        return cast("dict[str, Any] | None", message.get("progress"))

    def error(self, exit_code: int) -> NdkeepError:
        kind = UsageError if exit_code == 2 else NdkeepError
        if self._error:
            return kind(explained(self._error["message"], self._error["hint"], self._error.get("excerpt")))
        return kind(self._other.strip() or f"ndkeep ended with status {exit_code}")


@dataclass(frozen=True)
class Place:
    """Where a table is, and what it takes to reach it."""

    uri: str
    storage_options: Mapping[str, str] = field(repr=False)

    @classmethod
    def of(cls, uri: StrPath, storage_options: Mapping[str, object] | None) -> Self:
        text = os.fspath(uri)
        options = {name: as_text(value) for name, value in (storage_options or {}).items()}
        return cls(text if "://" in text else os.path.abspath(os.path.expanduser(text)), options)

    def environment(self) -> dict[str, str]:
        extra = {"NDKEEP_STORAGE_OPTIONS": json.dumps(self.storage_options)} if self.storage_options else {}
        return environment(**extra)

    def start(self, command: str, arguments: Sequence[str]) -> "Process":
        return Process([command, *arguments, "--", self.uri], self.environment())

    def call(self, command: str, arguments: Sequence[str]) -> bytes:
        with self.start(command, arguments) as process:
            output = process.output.read()
            for message in process.finish():
                warn(message)
        return output


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _end(child: subprocess.Popen[bytes], may_have_spilled: bool, *files: IO[bytes]) -> None:
    if may_have_spilled and child.poll() is None:
        # It removes its temporary files once it has noticed either of these.
        child.terminate()
        cast(IO[bytes], child.stdout).close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(timeout=2)
    child.kill()
    child.wait()
    for file in files:
        with contextlib.suppress(BrokenPipeError):
            file.close()


class Process:
    """A command with pipes to it. Closing or dropping this ends it."""

    def __init__(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        # In a session of its own, it is spared the interrupts that are meant for a cell.
        self._child = subprocess.Popen(
            [executable(), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env=variables,
            start_new_session=True,
        )
        self.input, self.output = cast(IO[bytes], self._child.stdin), cast(io.BufferedReader, self._child.stdout)
        if sys.platform == "linux":
            with contextlib.suppress(PermissionError):  # A large pipe is only faster.
                fcntl.fcntl(self.output, fcntl.F_SETPIPE_SZ, 1 << 20)
        self.close = weakref.finalize(
            self, _end, self._child, arguments[0] == "sql", self.input, self.output, self._stderr
        )

    def is_running(self) -> bool:
        return self._child.poll() is None

    def finish(self) -> list[str]:
        """Waits for the end, and raises unless it was a success. Returns the warnings."""
        exit_code, messages = self._child.wait(), Messages()
        self._stderr.seek(0)
        for line in self._stderr:
            messages.take(line)
        if exit_code != 0:
            raise messages.error(exit_code)
        return messages.warnings

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
