"""The `ndkeep __cube` processes that answer a cube's requests. `src/cli/cube.rs` is their end.

They are kept by this module and not by the cube, because a Dask worker may unpickle a cube for every chunk.
"""

import contextlib
import json
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from .._errors import NdkeepError
from .._flat import FRAME_HEAD
from .._process import Place, Process, flags

# Enough for every thread of a machine to find one.
_MAX_IDLE = 4 + (os.cpu_count() or 1)


class _Idle:
    """The processes that wait for a request, with the longest waiting first."""

    def __init__(self) -> None:
        # Garbage collection may close a cube while the same thread is in here.
        self._lock = threading.RLock()
        self._waiting: dict[Process, object] = {}

    def take(self, key: object) -> Process | None:
        with self._lock:
            for process, known in reversed(list(self._waiting.items())):
                if known == key and self._waiting.pop(process, None) is not None and process.is_running():
                    return process
        return None

    def give(self, key: object, process: Process) -> None:
        with self._lock:
            self._waiting[process] = key
            for oldest in list(self._waiting)[:-_MAX_IDLE]:
                self._waiting.pop(oldest, None)

    def end(self, key: object) -> None:
        while process := self.take(key):
            process.close()

    def disown(self) -> None:
        """After a fork, they are still the parent's."""
        for process in self._waiting:
            process.close.detach()
        self._lock, self._waiting = threading.RLock(), {}


_idle = _Idle()
os.register_at_fork(after_in_child=_idle.disown)


@dataclass(frozen=True, eq=False)
class Version:
    """One version of a table. It can be pickled, and used from many threads."""

    place: Place
    number: int
    identity: str  # Tells it from the same number of a table that has taken this one's place.

    @classmethod
    def outline(cls, place: Place, name: int | str | None, query: Mapping[str, Any]) -> tuple["Version", Any, bytes]:
        """Finds the version, and gives it with the outline of a query and with the attributes that go with that."""
        process = place.start("__cube", flags(version=name))
        with _closing_on_error(process):
            outline, length = _ask(process, {"outline": query})
            attributes = bytes(_fill(process, memoryview(bytearray(length))))
        version = cls(place, outline["version"], outline["identity"])
        _idle.give(version._key, process)
        weakref.finalize(version, _idle.end, version._key)
        return version, outline, attributes

    @property
    def _key(self) -> object:
        return self.place, self.number, self.identity

    def read(self, selection: Mapping[str, Any], into: memoryview) -> list[str]:
        """Fills the buffer, and returns the texts that its values are positions in."""
        process = _idle.take(self._key)
        process = process or self.place.start("__cube", flags(version=self.number, identity=self.identity))
        with _closing_on_error(process):
            texts, length = _ask(process, {"read": selection})
            if length != into.nbytes:
                raise NdkeepError("the ndkeep executable is of another release than this package")
            _fill(process, into)
        _idle.give(self._key, process)
        return list(texts)

    def close(self) -> None:
        """Ends the processes that wait. A later read starts another."""
        _idle.end(self._key)


@contextlib.contextmanager
def _closing_on_error(process: Process) -> Iterator[None]:
    """Half an exchange cannot be resumed."""
    try:
        yield
    except BaseException:
        process.close()
        raise


def _ask(process: Process, request: Mapping[str, Any]) -> tuple[Any, int]:
    """Gives the answer's message, and the length of the bytes that follow."""
    with contextlib.suppress(BrokenPipeError):  # The exit code tells why.
        process.input.write(json.dumps(request).encode() + b"\n")
        process.input.flush()
    message = _fill(process, memoryview(bytearray(_frame_length(process))))
    return json.loads(bytes(message)), _frame_length(process)


def _frame_length(process: Process) -> int:
    return int(FRAME_HEAD.unpack(_fill(process, memoryview(bytearray(FRAME_HEAD.size))))[1])


def _fill(process: Process, buffer: memoryview) -> memoryview:
    if process.output.readinto(buffer) < buffer.nbytes:
        _raise_its_error(process)
    return buffer


def _raise_its_error(process: Process) -> NoReturn:
    process.finish()
    raise NdkeepError("ndkeep has ended without an answer")
