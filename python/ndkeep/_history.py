"""A table's versions as a DataFrame."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

_COLUMNS = ["version", "time", "action", "run_id", "recipe", "step", "tags"]


def to_pandas(entries: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(list(entries), columns=_COLUMNS)
    frame["time"] = pd.to_datetime(frame["time"], format="ISO8601", utc=True)
    others = [name for entry in entries for name in entry["counts"]]
    for name in dict.fromkeys(["added", "replaced", "removed", *others]):
        frame[name] = [entry["counts"].get(name, 0) for entry in entries]
    return frame
