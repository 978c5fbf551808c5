"""Keeps a collection of NetCDF, HDF5 and Zarr files in one versioned Lance table.

The work happens in the `ndkeep` executable, in a process of its own. This package converts and displays.
"""

from ._answer import Answer
from ._errors import LanceNdError, NdkeepError, NdkeepWarning, RunError, UsageError
from ._magic import load_ipython_extension
from ._report import Counts, FileResult, Problem, Report, Step
from ._run import plan, run
from ._scan import Row, Scan
from ._table import Table, open
from ._writer import Writer, append, create

__all__ = [
    "Answer",
    "Counts",
    "FileResult",
    "LanceNdError",
    "NdkeepError",
    "NdkeepWarning",
    "Problem",
    "Report",
    "Row",
    "RunError",
    "Scan",
    "Step",
    "Table",
    "UsageError",
    "Writer",
    "append",
    "create",
    "load_ipython_extension",
    "open",
    "plan",
    "run",
]
