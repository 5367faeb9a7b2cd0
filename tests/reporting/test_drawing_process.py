import os
import warnings
from pathlib import Path

import psutil
import pytest

from parl_agents.reporting.drawing_process import draw, drawing_process


def note_process(path):
    Path(path).write_text(str(os.getpid()))
    warnings.warn("a glyph is missing", stacklevel=1)


def test_another_process_draws_and_this_one_takes_over_if_it_dies(tmp_path):
    path = tmp_path / "process"
    with drawing_process():
        with pytest.warns(UserWarning, match="glyph"):
            draw(note_process, path)
        helper = psutil.Process(int(path.read_text()))
        assert helper.ppid() == os.getpid()
        helper.kill()
        with pytest.warns(UserWarning, match="glyph"):
            draw(note_process, path)
    assert int(path.read_text()) == os.getpid()
