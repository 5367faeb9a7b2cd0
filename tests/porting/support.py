"""What the porting tests share."""

import functools
import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def section(title):
    guide = (ROOT / "docs/porting.md").read_text(encoding="utf-8")
    return guide.split(f"\n## {title}\n")[1].partition("\n## ")[0]


@contextmanager
def still_broken(trap):
    """The checks inside show the trap. If one fails, the news is that upstream changed."""
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        pytest.fail(f"Upstream seems to have fixed this trap: {trap}. Update docs/porting.md.\n{error!r}")


@functools.cache
def plain_imports():
    """What `import parl` does without compat, from one child process for all tests."""
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output([sys.executable, HERE / "plain_import.py"], cwd=folder, text=True)
    return json.loads(output.splitlines()[-1])
