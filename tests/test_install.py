"""Real installs into new virtual environments. They need a package index."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow
# Ray looks up outside hosts, so where it can be had the suite gets a network of its own.
ALONE = ["unshare", "-n", "bash", "-c", 'ip link set lo up && exec "$@"', "-"]
ALONE *= sys.platform == "linux" and os.geteuid() == 0
UNTESTED = ("hatchling", "mkdocs", "mkdocs-material", "jieba")  # they build, and the suite needs none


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


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")
@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12", "3.13"])
def test_every_extra_resolves_on_each_python(python):
    pins = run("uv", "pip", "compile", "--all-extras", "--python-version", python, ROOT / "pyproject.toml")
    assert "zarr==" in pins and "mujoco==" in pins


def test_the_lowest_declared_versions_pass_the_quick_suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("git", "clone", ROOT, "clone")
    run(sys.executable, "-m", "venv", "my env")
    python = tmp_path / "my env" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    declared = re.findall(
        r'"([\w-]+)>=([\d.]+)[^";]*(;[^"]*)?"', (ROOT / "pyproject.toml").read_text("utf-8")
    )
    lowest = [f"{name}=={version}{marker}" for name, version, marker in declared if name not in UNTESTED]
    run(python, "-m", "pip", "install", "-e", "./clone[all]", *lowest)
    run(python, "-m", "pip", "check")
    run(*ALONE, python, "-m", "pytest", "-q", "-m", "not slow", cwd="clone")
