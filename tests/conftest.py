import json
from types import SimpleNamespace

import pytest

import parl_agents  # noqa: F401  (chooses the matrix kernel before any test's first product)


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty current folder, with a space and Chinese in its name."""
    folder = tmp_path / "我的 实验"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    return folder


@pytest.fixture
def command(workdir, capsys):
    """Run `parl-agents ...` in this process."""
    from parl_agents.cli import main

    def run(*words):
        capsys.readouterr()
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        parsed = json.loads(out) if "--json" in words and status == 0 else None
        return SimpleNamespace(status=status, out=out, err=err, json=parsed)

    return run


@pytest.fixture
def no_curve(monkeypatch):
    """Skip curve.png, which takes longer than the tiny runs that most tests make."""
    monkeypatch.setattr("parl_agents.runtime.logger.draw_curve", lambda *arguments: None)
