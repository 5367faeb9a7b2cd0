"""Real installs into new virtual environments. They need a package index."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_commands_work_outside_the_checkout(workdir, route):
    run(sys.executable, "-m", "venv", "env")
    tools = workdir / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    pip, requirement = [tools / "python", "-m", "pip"], f"git+{ROOT.as_uri()}"
    if route == "wheel":
        run(*pip, "wheel", "--no-deps", ROOT)
        (requirement,) = workdir.glob("*.whl")
    run(*pip, "install", requirement)
    run(*pip, "check")
    assert json.loads(run(tools / "parl-agents", "evaluate", "--json"))["mean"] >= 475
    trained = json.loads(run(tools / "parl-agents", "train", "--json"))
    assert json.loads(run(tools / "parl-agents", "evaluate", "--json"))["path"] == trained["output"]


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")
def test_uv_run(workdir):
    run("git", "clone", ROOT, "clone")
    assert json.loads(run("uv", "run", "train.py", "--json", cwd="clone"))["solved"]
