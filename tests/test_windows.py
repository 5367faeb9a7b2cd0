"""The faults of Windows, imitated on Linux."""

import hashlib
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from parl_agents import export, files
from tests.support import ROOT, SHIPPED, log_rows, tiny_run


def python(*words, **variables):
    done = subprocess.run([sys.executable, *words], env=os.environ | variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


@pytest.fixture
def gbk(tmp_path):
    """The variables that give a process the locale of Chinese Windows."""
    if not Path("/usr/share/i18n/locales/zh_CN").exists():
        pytest.skip("needs glibc's locale sources")
    subprocess.run(["localedef", "-i", "zh_CN", "-f", "GBK", tmp_path / "zh_CN.GBK"], check=True)
    return {"LOCPATH": str(tmp_path), "LC_ALL": "zh_CN.GBK", "PYTHONUTF8": "0"}


def hold(monkeypatch, name, attempts):
    replace, refusals = Path.replace, iter(range(attempts))

    def held(draft, path):
        if Path(path).name == name and next(refusals, None) is not None:
            raise PermissionError(13, "The process cannot access the file")
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", held)


def test_a_checkpoint_that_is_held_for_a_moment_is_written(workdir, monkeypatch, no_curve):
    hold(monkeypatch, "last.safetensors", 3)
    tiny_run("pg", "run")
    assert Path("run/last.safetensors").exists()


def test_a_curve_that_stays_open_does_not_end_the_run(workdir, monkeypatch):
    monkeypatch.setattr(files, "HELD_SECONDS", 0)
    hold(monkeypatch, "curve.png", 10**6)
    with pytest.warns(UserWarning, match="close what has it open"):
        tiny_run("pg", "run")
    assert log_rows("run") and not list(Path("run").glob(".partial*"))


def test_results_are_not_built_in_an_owner_only_folder(tmp_path):
    (tmp_path / "ordinary").mkdir()
    with files.atomic(tmp_path / "result") as draft:
        draft.mkdir()
        assert draft.parent.stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_a_gbk_pipe_takes_any_text(workdir):
    Path("中文-한글.py").write_text("import gym")
    assert (
        python("-m", "parl_agents", "port", ".", PYTHONIOENCODING="gbk")
        .decode("gbk")
        .startswith("中文-\\ud55c")
    )
    listed = json.loads(python("-m", "parl_agents", "port", ".", "--json", PYTHONIOENCODING="gbk"))
    assert listed["findings"][0]["file"] == "中文-한글.py"


@pytest.mark.thorough
def test_export_with_a_chinese_user_name_in_gbk(tmp_path, gbk):
    home = os.fsdecode(bytes(tmp_path) + "/张三".encode("gbk"))
    os.mkdir(home)
    python(
        "-m", "parl_agents", "export", SHIPPED, "--output", f"{home}/policy", TMPDIR=home, HOME=home, **gbk
    )
    assert Path(home, "policy.pdiparams").stat().st_size


def test_a_converter_that_does_not_load_is_named(workdir, monkeypatch):
    pytest.importorskip("onnxruntime")
    Path("paddle2onnx.py").write_text("raise ImportError('DLL load failed while importing paddle2onnx')")
    monkeypatch.setenv("PYTHONPATH", str(workdir))
    with pytest.raises(ValueError, match=r"(?s)does not load beside.*DLL load failed"):
        export(SHIPPED, "onnx", "policy.onnx")


@pytest.mark.thorough
def test_parl_on_windows_does_not_import_torch(workdir):
    Path("torch.py").write_text("raise SystemExit('torch was imported')")
    source = (
        "import sys, multiprocessing, paddle, scipy, termcolor; sys.platform = 'win32'\n"
        "from parl_agents.compat import parl\n"
        "assert parl.utils._IS_WINDOWS and issubclass(parl.Model, paddle.nn.Layer) and 'torch' not in "
        "sys.modules"
    )
    python("-c", source)


@pytest.mark.slow
def test_an_editable_install_in_a_chinese_folder_lets_python_start_in_gbk(workdir, gbk):
    subprocess.run(["git", "clone", "-q", ROOT, "项目丂"], check=True)
    python("-m", "venv", workdir.parent / "env")
    inner = workdir.parent / "env/bin/python"
    subprocess.run([inner, "-m", "pip", "install", "-q", "--no-deps", "-e", "./项目丂"], check=True)
    code = "import sys; print(ascii(sys.path))"
    assert ascii(str(workdir / "项目丂")) in subprocess.check_output(
        [inner, "-c", code], env=os.environ | gbk, text=True
    )
    subprocess.run([inner, "-c", "import parl_agents"], check=True)


def test_chinese_in_a_plot_is_drawn_with_a_font_that_has_it(workdir):
    from matplotlib import font_manager

    from parl_agents.reporting.plots import draw_curve
    from parl_agents.storage.folder import RunFolder

    if not any(
        ord("仓") in font_manager.get_font(path).get_charmap() for path in font_manager.findSystemFonts()
    ):
        pytest.skip("no Chinese font is installed")
    tiny_run("pg", "run")
    folder, pictures = RunFolder(Path("run")), set()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        for title in ("仓库", "电梯"):
            draw_curve(folder, title, None)
            pictures.add(hashlib.sha256(Path("run/curve.png").read_bytes()).digest())
    folder.close()
    assert len(pictures) == 2
