"""An OpenGL back end for MuJoCo, which aborts the whole process when it is given one that does not work."""

import functools
import os
import subprocess
import sys
from typing import Any

from parl_agents.errors import InputError

_TRIAL = "import mujoco as m; r = m.Renderer(m.MjModel.from_xml_string('<mujoco/>')); r.render(); r.close()"
TRIAL_SECONDS = 60


def prepare_rendering(env: Any) -> None:
    """Call before an environment first draws."""
    inner = getattr(env, "unwrapped", env)
    if hasattr(inner, "mujoco_renderer") and inner.render_mode:
        has_screen = sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
        if inner.render_mode == "human" and not has_screen:
            raise InputError("MuJoCo cannot open a window without a display; use render_mode=rgb_array")
        os.environ["MUJOCO_GL"] = _working_backend(os.environ.get("MUJOCO_GL"), has_screen)


@functools.cache
def _works(backend: str) -> bool:
    variables = os.environ | {"MUJOCO_GL": backend}
    try:
        command = [sys.executable, "-c", _TRIAL]
        trial = subprocess.run(command, env=variables, capture_output=True, timeout=TRIAL_SECONDS)
        return trial.returncode == 0
    except subprocess.TimeoutExpired:
        return False


def _working_backend(named: str | None, has_screen: bool) -> str:
    defaults = ["glfw", "egl", "osmesa"] if has_screen else ["egl", "osmesa"]
    candidates = [named] if named else defaults
    for backend in filter(_works, candidates):
        return backend
    raise InputError(
        f"MuJoCo cannot draw here with {' or '.join(candidates)}. "
        + ("Unset MUJOCO_GL, or install" if named else "Install")
        + " a software renderer: on Debian or Ubuntu, `apt install libosmesa6`; with conda, `mesalib`"
    )
