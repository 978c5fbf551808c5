"""Reports, tables and answers for a notebook. Every text from a file or a user goes through `_text`."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._errors import printable

if TYPE_CHECKING:
    import pandas as pd

    from ._flat import Dataset
    from ._report import Report, Step

_SHOWN_ROWS = 200
_OPEN_UP_TO = 12
_ENDINGS = {"ok": "Done", "files_failed": "Done, but files failed", "stopped": "Stopped", "interrupted": "Interrupted"}


def _text(value: object) -> str:
    return html.escape(printable(str(value)))


def _frame(content: str) -> str:
    # Without these classes, Jupyter takes text between dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def _grid(head: Sequence[str], rows: Sequence[Iterable[object]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{_text(cell)}</{tag}>' for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows[:_SHOWN_ROWS])
    more = f"<p>and {len(rows) - _SHOWN_ROWS} more</p>" if len(rows) > _SHOWN_ROWS else ""
    return f'<table style="margin-left:0"><thead>{line("th", head)}</thead><tbody>{body}</tbody></table>{more}'


def _section(title: str, head: Sequence[str], rows: Sequence[Iterable[object]]) -> str:
    state = " open" if len(rows) <= _OPEN_UP_TO else ""
    return f"<details{state}><summary>{title} ({len(rows)})</summary>{_grid(head, rows)}</details>" if rows else ""


def _summary(step: "Step") -> str:
    if step.kind == "export" and step.result:
        return f"{step.counts}, to {step.result['to']}"
    results = [f"{name.replace('_', ' ')}: {value}" for name, value in step.result.items()]
    return ", ".join(results) or str(step.counts)


def of_report(report: "Report", *, is_plan: bool) -> str:
    if is_plan:
        headline = f"<b>{'Plan: the run would stop' if report.error else 'Plan'}.</b> Nothing was written."
    else:
        state = f"The table is at version {report.version_after}." if report.version_after else "There is no table."
        headline = f"<b>{_ENDINGS[report.status]}.</b> {state}"
    error = f"<p>{_text(report.error.message)}<br>{_text(report.error.hint or '')}</p>" if report.error else ""
    return _frame(f"<p>{headline}</p>{error}{_steps(report.steps)}")


def of_step(step: "Step") -> str:
    return _frame(_steps([step]))


def _steps(steps: Sequence["Step"]) -> str:
    files = [file for step in steps for file in step.files]
    failures = [(file.path, file.error.kind, file.error.message, file.error.hint) for file in files if file.error]
    warnings = [(step.name, warning.message) for step in steps for warning in step.warnings]
    warnings += [(file.path, warning.message) for file in files for warning in file.warnings]
    return (
        _grid(["step", "kind", "result"], [(step.name, step.kind, _summary(step)) for step in steps])
        + _section("Failures", ["file", "kind", "cause", "remedy"], failures)
        + _section("Warnings", ["where", "what"], warnings)
    )


def of_row(title: str, row: "Dataset") -> str:
    variables = [
        (name, variable.values.type, variable.spell_shape(), variable.attrs.get("units", ""))
        for name, variable in row.variables.items()
    ]
    return _frame(
        f"<p><b>{_text(title)}</b></p>"
        + _section("Variables", ["name", "type", "dimensions", "units"], variables)
        + _section("Attributes", ["name", "value"], [(name, str(value)[:200]) for name, value in row.attrs.items()])
    )


def of_scan(title: str, first_rows: Sequence[tuple[str, str]], has_more: bool) -> str:
    more = "<p>and more</p>" if has_more else ""
    return _frame(f"<p><b>{_text(title)}</b></p>{_grid(['source_file', 'dimensions'], first_rows)}{more}")


def _span(bounds: Mapping[str, Any]) -> str:
    ends = [f"{end:.6g}" if isinstance(end, float) else str(end)[:30] for end in (bounds["min"], bounds["max"])]
    return "" if bounds["min"] is None else " to ".join(dict.fromkeys(ends))


def of_table(uri: str, overview: Mapping[str, Any]) -> str:
    size = f"{overview['datasets']:,} datasets, {overview['bytes'] / 2**20:,.2f} MiB"
    extent = "".join(f"<br>{axis}: {_text(_span(bounds))}" for axis, bounds in overview["extent"].items())
    variables = [
        (variable["name"], variable["type"], variable["datasets"], ", ".join(variable["units"]), _span(variable))
        for variable in overview["variables"]
    ]
    return _frame(
        f"<p><b>{_text(uri.rsplit('/', 1)[-1])}</b>, version {overview['version']}: {size}{extent}</p>"
        + _section("Variables", ["name", "type", "datasets", "units", "range"], variables)
    )


def of_answer(first_rows: "pd.DataFrame", count: str) -> str:
    # As text, a float32 has the digits that it was stored with.
    cells = first_rows.astype(str).where(first_rows.notna(), "")
    return _frame(_grid(list(cells.columns), cells.to_numpy().tolist()) + f"<p>{count}</p>")


def of_progress(label: str, done: int, total: int, pace: str) -> str:
    return _frame(f'{_text(label)} <progress value="{done}" max="{total}"></progress> {done}/{total}{pace}')
