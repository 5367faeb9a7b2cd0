import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.support import tiny_run

pytest.importorskip("mujoco")


@pytest.mark.parametrize("backend", [None, "glfw"])
@pytest.mark.thorough
def test_rendering_without_a_display_works_or_says_what_to_install(workdir, no_curve, backend):
    tiny_run("ppo", "run", "InvertedPendulum-v5", steps=40)
    variables = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")}
    command = [
        sys.executable,
        "-m",
        "parl_agents",
        "evaluate",
        "run",
        "--video",
        "a.gif",
        "--max-episode-steps=2",
    ]
    done = subprocess.run(
        command, env=variables | ({"MUJOCO_GL": backend} if backend else {}), capture_output=True, text=True
    )
    if backend or done.returncode:
        assert done.returncode == 2 and "apt install libosmesa6" in done.stderr
    else:
        assert np.asarray(Image.open("a.gif").convert("L")).std() > 5
