"""A progress bar in a notebook, and a line on a terminal."""

import sys
from collections.abc import Mapping
from typing import Any, Self

from . import _html


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Progress:
    def __init__(self) -> None:
        self._display: Any = None
        self._has_line = False

    def show(self, progress: Mapping[str, Any]) -> None:
        label, done, total, seconds = (progress[name] for name in ["label", "done", "total", "seconds"])
        pace = f", {done / seconds:.1f} a second, {(total - done) * seconds / done:.0f} s left" if done else ""
        if _in_notebook():
            self._publish({"text/html": _html.of_progress(label, done, total, pace)})
        elif sys.stderr.isatty():
            self._has_line = True
            print(f"\r{label} {done}/{total}{pace}\x1b[K", end="", file=sys.stderr, flush=True)

    def _publish(self, bundle: Mapping[str, str]) -> None:
        from IPython.display import display

        if self._display is None:
            self._display = display(bundle, raw=True, display_id=True)
        else:
            self._display.update(bundle, raw=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        if self._display is not None:
            self._publish({"text/html": ""})
        if self._has_line:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
