"""A pytest plugin for the second round of CI: what passed on the core install is not run again."""

import os
from pathlib import Path

import pytest

PASSED = Path(os.environ["PASSED_TESTS"])


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    passed = set(PASSED.read_text().splitlines()) if PASSED.exists() else set()
    items[:] = [item for item in items if item.nodeid not in passed]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if not hasattr(terminalreporter.config, "workerinput"):
        PASSED.write_text("".join(f"{test.nodeid}\n" for test in terminalreporter.stats.get("passed", [])))
