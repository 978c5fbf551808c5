"""A table at one of its versions."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from . import _filters, _flat, _html, _integers, _job, _references
from ._answer import Answer
from ._errors import UsageError, explained
from ._process import Place, StrPath, flags
from ._progress import Progress
from ._report import Report
from ._run import run
from ._scan import Scan, payloads, read_stream

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

    from ._cube.backend import Overlap

Names = Sequence[str] | None


class _Version(int):
    """Lets scripts write `table.version` or `table.version()`."""

    def __call__(self, *_: object) -> int:
        # pandas calls whatever it can as an index, as in `history.loc[table.version]`.
        return int(self)


def _literal(text: str) -> str:
    """A template that gives exactly this text."""
    return "{{ " + json.dumps(text, ensure_ascii=False) + " }}"


class Table:
    """Comes from `open`. It stays at its version while others write, and follows its own changes."""

    def __init__(self, place: Place, version: int | str | None) -> None:
        self._place = place
        self._go_to(version)

    def _go_to(self, version: int | str | None) -> None:
        self._brief = json.loads(self._place.call("info", flags(brief=True, version=version)))

    @property
    def uri(self) -> str:
        return self._place.uri

    @property
    def version(self) -> _Version:
        return _Version(self._brief["version"])

    def count_rows(self) -> int:
        return int(self._brief["datasets"])

    def variables(self) -> list[str]:
        return list(self._brief["variables"])

    def checkout(self, version: int | str) -> "Table":
        """The table at the version with this number or tag."""
        return Table(self._place, version)

    def _query(self, project: Names, **options: object) -> list[str]:
        names = None if project is None else [project] if isinstance(project, str) else list(project) or [""]
        return flags(version=self.version, project=names, **options)

    def scan(
        self,
        project: Names = None,
        filter: str | None = None,
        prune: str | None = None,
        limit: int | None = None,
        batch_size: int | None = None,
        batch_size_bytes: int | None = None,
    ) -> Scan:
        """The datasets that pass `prune` and `filter`, with the variables in `project`, in table order."""
        query = self._query(
            project, filter=filter, prune=prune, batch_size=batch_size, batch_size_bytes=batch_size_bytes
        )
        if project is not None or filter is not None or prune is not None:
            # A wrong query raises here, and not inside whoever consumes the scan.
            self._place.call("scan", [*query, *flags(limit=0)])
        return Scan(self._place, [*query, *flags(limit=limit)])

    def to_pandas(
        self,
        project: Names = None,
        filter: str | None = None,
        prune: str | None = None,
        limit: int | None = None,
        where: str | None = None,
    ) -> "pd.DataFrame":
        """A row for each point of the variables in `project`. `where` chooses among the points."""
        query = self._query(project, filter=filter, prune=prune, limit=limit, where=where, format="points")
        return _integers.to_pandas(read_stream(self._place.start("scan", query), with_warnings=True).read_all())

    def sql(self, query: str, params: Mapping[str, object] | None = None, *, memory: int | str | None = None) -> Answer:
        """Answers a query on `points` or `datasets`, in which `$name` is a value from `params`.

        `memory`, such as "4GiB", is what sorts, groups and joins may hold before they spill to disk.
        """
        return Answer(self._place, flags(version=self.version, memory=memory), query, params or {})

    def read(self, source_file: str, project: Names = None) -> "xr.Dataset":
        """The dataset of the file with this name, or key. The rows of a split file are put together.

        The variables in `project` come with their coordinates.
        """
        from ._encoding import restore_row
        from ._to_xarray import join, offsets, without_encoding

        quoted = _filters.text(source_file)
        rows = self._with_coordinates(project, f"__global_attrs__.source_file = {quoted}")
        rows = rows or self._with_coordinates(project, f"__stats__source.key = {quoted}")
        parts = [without_encoding(row) for row in rows]
        if not parts:
            raise UsageError(explained(f"no dataset is from {source_file}", "`scan(project=[])` lists them"))
        places = [offsets(part) for part in parts]
        if len({tuple(place.items()) for place in places}) < len(parts) or len(set(map(tuple, places))) > 1:
            raise UsageError(explained(f"several files are called {source_file}", "give the key of one"))
        return restore_row(join(parts), rows[0].structure)

    def to_xarray(
        self,
        dim: str,
        project: Names = None,
        filter: str | None = None,
        prune: str | None = None,
        *,
        overlap: "Overlap | None" = None,
        drop_variables: str | Iterable[str] | None = None,
        chunks: Any = None,
    ) -> "xr.Dataset":
        """The chosen datasets as one lazy cube, joined along `dim`. With `chunks`, such as `{}`, it uses Dask.

        Datasets that overlap in `dim` are an error, unless `overlap` is "first", "last" (by key) or "keep".
        """
        import xarray as xr

        from ._cube.backend import Backend

        query = {"concat_dim": dim, "project": project, "filter": filter, "prune": prune, "overlap": overlap}
        place = {"version": int(self.version), "storage_options": self._place.storage_options}
        return xr.open_dataset(
            self.uri, engine=Backend, drop_variables=drop_variables, chunks=chunks, backend_kwargs=query | place
        )

    def export(
        self,
        folder: StrPath,
        project: Names = None,
        filter: str | None = None,
        prune: str | None = None,
        limit: int | None = None,
        *,
        format: Literal["netcdf", "zarr"] = "netcdf",
        force: bool = False,
        progress: bool = True,
        storage_options: Mapping[str, object] | None = None,
    ) -> Report:
        """Writes a file for each chosen dataset, at its stored path in a folder or below an `s3://` URI.

        What stops the export or fails a file is in the report. Without `storage_options`, the table's apply.
        """
        target, variables = Place.of(folder, storage_options), self._place.environment()
        if storage_options is not None:
            variables["NDKEEP_EXPORT_STORAGE_OPTIONS"] = json.dumps(target.storage_options)
        options = self._query(project, filter=filter, prune=prune, limit=limit, format=format, force=force, json=True)
        arguments = ["export", *options, "--", self.uri, target.uri]
        with Progress() as display:
            return Report._of(_job.call(arguments, variables, display.show if progress else None))

    def history(self) -> "pd.DataFrame":
        """A row for each version that the table has now, oldest first."""
        from ._history import to_pandas

        return to_pandas(json.loads(self._place.call("history", flags(json=True))))

    def _datasets(self, project: Names, filter: str) -> list[_flat.Dataset]:
        return [_flat.decode(payload) for payload in payloads(self._place, self._query(project, filter=filter))]

    def _with_coordinates(self, project: Names, filter: str) -> list[_flat.Dataset]:
        """Without them, `.sel` would select by position."""
        rows = self._datasets(project, filter)
        if project is None or not rows:
            return rows
        wanted = _references.coordinates(rows[0], set(self.variables())) - rows[0].variables.keys()
        dimensions = {dimension for variable in rows[0].variables.values() for dimension in variable.dims}
        if wanted:
            for row, more in zip(rows, self._datasets(sorted(wanted), filter), strict=True):
                row.variables |= {name: each for name, each in more.variables.items() if set(each.dims) <= dimensions}
        return rows

    def delete(self, filter: str) -> int:
        """Deletes the matching datasets from the newest version, and returns how many."""
        result = json.loads(self._place.call("delete", flags(filter=filter, json=True)))
        self._go_to(result["version"])
        return int(result["deleted"])

    def compact(self, target_fragment_bytes: int | None = None) -> dict[str, int]:
        """Merges the small fragments of the newest version, and drops its deleted rows."""
        return self._step("compact", {"target_fragment_size": target_fragment_bytes})

    def cleanup_old_versions(self, older_than: timedelta | str = timedelta(days=7)) -> dict[str, int]:
        """Frees the versions that were superseded longer ago than `older_than`."""
        return self._step("cleanup", {"older_than": older_than})

    def _step(self, kind: str, options: Mapping[str, object]) -> dict[str, int]:
        secrets = {name: _literal(value) for name, value in self._place.storage_options.items()}
        table = {"uri": _literal(self.uri), "create": False, "storage_options": secrets}
        report = run({"version": 1, "table": table, "steps": [{kind: options}]})
        report.raise_for_status()
        self._go_to(report.version_after)
        return dict(report.steps[0].result)

    def plot_coverage(self) -> "Figure":
        """Draws where and when the datasets are, from the stats alone. Needs `ndkeep[plot]`."""
        from ._coverage import plot

        lines = self._place.call("info", flags(coverage=True, version=self.version)).splitlines()
        return plot([json.loads(line) for line in lines])

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<ndkeep.Table {self.uri!r}, version {self.version}, {self.count_rows()} datasets>"

    def _repr_html_(self) -> str:
        overview: dict[str, Any] = json.loads(self._place.call("info", flags(json=True, version=self.version)))
        return _html.of_table(self.uri, overview)


def open(
    uri: StrPath, version: int | str | None = None, *, storage_options: Mapping[str, object] | None = None
) -> Table:
    """The table at its newest version, or at the one with this number or tag."""
    return Table(Place.of(uri, storage_options), version)
