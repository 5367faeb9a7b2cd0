"""What the porting tests share."""

import functools
import importlib.metadata
import json
import re
import subprocess
import sys
import tempfile
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest
from packaging.version import Version

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def section(title):
    guide = (ROOT / "docs/porting.md").read_text(encoding="utf-8")
    return guide.split(f"\n## {title}\n")[1].partition("\n## ")[0]


def launch(folder, source, *arguments, before=(), **modules):
    """Run a script under `parl-agents run`, beside any modules of its own."""
    write(folder, script=source, **modules)
    command = [sys.executable, "-m", "parl_agents", "run", *before, "script.py", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    found = re.findall(r"^(\S+:\d+): note: (?!as at).*\n.*#(\S+)$", done.stderr, re.MULTILINE)
    done.notes = {key: place for place, key in reversed(found)}
    return done


def passes(folder, source, *arguments, **more):
    done = launch(folder, source, *arguments, **more)
    assert done.returncode == 0, done.stderr
    return done


def write(folder, **modules):
    for name, source in modules.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")


def since(package, release):
    """For a trap that the lowest versions we allow do not have yet."""
    is_older = Version(importlib.metadata.version(package)) < Version(release)
    return pytest.mark.skipif(is_older, reason=f"it came with {package} {release}")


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
