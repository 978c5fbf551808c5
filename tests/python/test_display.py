"""What a notebook shows."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import cli, profile, recipe, write, write_profiles
from IPython.core.interactiveshell import InteractiveShell

import ndkeep


@pytest.fixture
def shell():
    shell = InteractiveShell.instance()
    shell.run_cell("import ndkeep\n%load_ext ndkeep").raise_error()
    yield shell
    InteractiveShell.clear_instance()


def test_history_has_a_row_for_each_version():
    write_profiles(3)
    report = ndkeep.run(recipe(commit_every=2))
    table = ndkeep.open("t.lance")
    table.delete("LATITUDE.values[1] = 50")
    cli("tag", "t.lance", "kept")
    history = table.history().set_index("version")
    assert (history.added.sum(), history.removed.sum(), history.tags[table.version]) == (3, 1, ["kept"])
    assert history.run_id[report.version_after] == report.run_id and history.time.is_monotonic_increasing


def test_every_public_object_says_what_it_is_and_keeps_text_as_text():
    write(profile(**{"x<script>": ((), 1, {"units": "<script>"})}), "in/<script>.nc")
    open("in/<script>.bad", "w").close()
    report = ndkeep.run(recipe())
    [step], table = report.steps, ndkeep.open("t.lance")
    [row] = scan = table.scan(filter="__global_attrs__.station <> '<script>'")
    with ndkeep.create("new.lance") as writer:
        writer.write(profile())
    answer, failed = table.sql("SELECT source_file FROM datasets"), next(file for file in step.files if file.error)
    words = {
        "1 added": report,
        "sync": step,
        "added=1": step.counts,
        "<script>.bad": failed,
        "unknown_format": failed.error,
    }
    words |= {"t.lance": table, "station <>": scan, "depth: 3": row, "1 row": answer, "1 datasets, committed": writer}
    classes = {each for name in ndkeep.__all__ if isinstance(each := getattr(ndkeep, name), type)}
    assert {each for each in classes if not issubclass(each, Exception)} == set(map(type, words.values()))
    for expected, shown in words.items():
        assert expected in repr(shown) and " at 0x" not in repr(shown)
    for shown in [report, step, table, scan, row, answer]:
        assert "&lt;script&gt;" in shown._repr_html_() and "<script>" not in shown._repr_html_()


@pytest.mark.parametrize("call", ["scan(['TMEP'])", "sql('SELECT TMEP FROM points')", "to_xarray('TIME', ['TMEP'])"])
def test_a_typo_gives_a_few_lines(shell, capsys, call):
    write_profiles(1)
    ndkeep.run(recipe())
    assert not shell.run_cell(f"table = ndkeep.open('t.lance')\ntable.{call}").success
    lines = capsys.readouterr().out.strip().splitlines()
    assert len(lines) <= 6 and lines[0] == f"In the cell, line 2: table.{call}" and "TEMP" in lines[-1]


def test_a_plan_that_stops_raises(shell):
    cell = "version: 1\ntable: {uri: t.lance}\nsteps: [sync: {files: 'in/*'}]"
    write_profiles(2)
    assert shell.run_cell_magic("ndkeep", "plan", cell).counts.added == 2
    with pytest.raises(ndkeep.RunError, match="does not exist") as raised:
        shell.run_cell_magic("ndkeep", "plan", cell.replace("in/*", "typo/*"))
    assert "would stop" in raised.value.report._repr_html_()


def bars_for(*times):
    with ndkeep.create("t.lance") as writer:
        for each in times:
            writer.write(xr.Dataset(coords={"time": each}))
    [axes] = ndkeep.open("t.lance").plot_coverage().axes
    left, width, height = np.array([(bar.get_x(), bar.get_width(), bar.get_height()) for bar in axes.patches]).T
    assert height.sum() == len(times) and height.min() > 0 and width.min() > 0
    return np.round(left[1:] - (left + width)[:-1], 3), height


@pytest.mark.parametrize(("count", "interval"), [(1, "D"), (12, "MS"), (30, "D"), (100, "MS"), (365, "D")])
def test_coverage_has_no_gap_between_regular_files(count, interval):
    gaps, heights = bars_for(*([start] for start in pd.date_range("2025-01-01", periods=count, freq=interval)))
    assert not gaps.any() and len(set(heights[:-1])) <= 1


def test_coverage_is_higher_where_files_are_denser():
    times = pd.date_range("2025-01-01", periods=100).union(pd.date_range("2025-02-01", periods=80, freq="6h"))
    gaps, heights = bars_for(*([time] for time in times))
    assert not gaps.any() and heights.max() >= 3 * np.median(heights)


@pytest.mark.parametrize("lacking", [[], [6], [1, 2, 9]])
def test_coverage_shows_the_months_that_are_lacking_and_no_others(lacking):
    days = pd.date_range("2025-01-01", "2025-12-31")
    gaps, _ = bars_for(*(days[days.month == month + 1] for month in range(12) if month not in lacking))
    assert len(gaps[gaps != 0]) == {0: 0, 1: 1, 3: 2}[len(lacking)]
    assert gaps.sum() == pytest.approx(30 * len(lacking), abs=4)
