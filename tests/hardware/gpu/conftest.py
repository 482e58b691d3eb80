"""Keeps one test's fault or hang from costing the others.

After a fault a process cannot use the GPU again, so it ends. `tools/dev gpu-test` starts another,
which leaves out the tests that the file GPU_TEST_PROGRESS lists as started.
"""

import faulthandler
import os
import sys
from pathlib import Path

import machine
import pytest
import torch

PROGRESS = Path(os.environ["GPU_TEST_PROGRESS"])
SECONDS = 3600 if machine.REHEARSAL else 90


def note(line):
    with PROGRESS.open("a") as file:
        print(line, file=file)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: it may take three times as long as another")


def pytest_collection_modifyitems(items):
    started = PROGRESS.read_text().splitlines()
    items[:] = [item for item in items if item.nodeid not in started]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    note(item.nodeid)
    torch.manual_seed(0)
    seconds = SECONDS * (3 if item.get_closest_marker("slow") else 1)
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__)
    result = yield
    try:
        machine.synchronize()
    except RuntimeError as error:
        machine.report(f"FAILED {item.name} has left the GPU unusable: {error}".splitlines()[0])
        sys.stdout.flush()
        os._exit(1)
    faulthandler.cancel_dump_traceback_later()
    return result


def pytest_runtest_logreport(report):
    """Shows a failure at once, since the process may not live to its summary."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)
        crash = getattr(report.longrepr, "reprcrash", None)
        machine.report(f"FAILED {report.nodeid}: {crash.message if crash else ''}".splitlines()[0])
    elif report.skipped:
        machine.report(f"skipped {report.nodeid}")


def pytest_sessionfinish():
    note("finished")


@pytest.fixture(scope="session")
def runtime():
    return machine.runtime()
