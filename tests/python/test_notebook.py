"""In a real kernel."""

import json
import os
import signal
from pathlib import Path

import nbclient
import nbformat
import pytest
from helpers import PROJECT, is_running, processes, recipe, rows, save, wait_until, write_profiles
from jupyter_client.manager import start_new_kernel


@pytest.fixture(autouse=True)
def package_on_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT / "python"))


@pytest.fixture
def busy_kernel(folder, monkeypatch):
    """A kernel whose run has committed the first of three batches."""
    write_profiles(3)
    monkeypatch.setenv("NDKEEP_PAUSE", f"after-commit:{folder}/paused")
    manager, client = start_new_kernel()
    request = client.execute(f"import ndkeep; ndkeep.run({save(recipe(commit_every=1))!r})")
    wait_until(Path("paused").exists)
    yield manager, client, request
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_the_example_notebook_runs():
    notebook = nbformat.read(PROJECT / "examples/good-temperatures.ipynb", as_version=4)
    nbclient.NotebookClient(notebook).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    pages = " ".join(data.get("text/html", "") for data in shown)
    assert "120 added, 1 failed" in pages and "120 datasets" in pages and "5 rows" in pages
    assert sum("image/png" in data for data in shown) == 2


def test_an_interrupt_stops_the_job_and_spares_the_kernel(busy_kernel, folder):
    manager, client, request = busy_kernel
    [job] = processes(folder)
    manager.interrupt_kernel()
    # The job's first answer to the interrupt is the kernel closing its pipe.
    wait_until(lambda: has_no_reader(job))
    Path("paused").unlink()
    reply = next(reply for reply in iter(client.get_shell_msg, None) if reply["parent_header"]["msg_id"] == request)
    assert reply["content"]["ename"] == "KeyboardInterrupt"
    assert not is_running(job)
    [report] = Path("t.lance/_ndkeep/reports").iterdir()
    assert (json.loads(report.read_text())["status"], list(rows())) == ("interrupted", ["00.nc"])
    assert client.execute_interactive("ndkeep.open('t.lance')")["content"]["status"] == "ok"


def has_no_reader(job):
    kernel = Path(f"/proc/{job}/stat").read_text().split()[3]
    pipe = os.path.realpath(f"/proc/{job}/fd/2").rsplit("/")[-1]
    return not any(os.path.realpath(path).endswith(pipe) for path in Path(f"/proc/{kernel}/fd").iterdir())


def test_a_dead_kernel_leaves_no_process(busy_kernel, folder):
    [job] = processes(folder)
    busy_kernel[0].signal_kernel(signal.SIGKILL)
    wait_until(lambda: not is_running(job))
    assert list(rows()) == ["00.nc"]
