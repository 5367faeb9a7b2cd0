"""Starting a local Ray, or joining a cluster. This is the only module that imports Ray."""

import logging
import os
import shlex
import socket
import subprocess
import sys
import warnings
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from parl_agents.compat import temporarily
from parl_agents.extras import require

CONNECT_SECONDS = 20
OBJECT_STORE_BYTES = 2**30


def connect(actors: int, address: str | None, cleanup: ExitStack, show_output: bool = False) -> Any:
    require("ray", "ray")
    import ray

    if ray.is_initialized():  # the caller started it, so the caller stops it
        return ray
    cleanup.enter_context(temporarily(os.environ, "RAY_USAGE_STATS_ENABLED", "0"))
    constants = ray._private.ray_constants
    # Under `uv run`, Ray would copy the whole folder and build a new environment for each worker.
    cleanup.enter_context(temporarily(vars(constants), "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": show_output}
    if address:
        _check_reachable(address)
        options["runtime_env"] = {"py_modules": _local_modules()}
    else:
        # Ray's switch for listening on the loopback interface alone; despite its name, it works on Linux.
        cleanup.enter_context(temporarily(os.environ, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"))
        cleanup.enter_context(temporarily(vars(constants), "ENABLE_RAY_CLUSTER", False))
        # By default workers yield to every other process, though the learner is waiting for them.
        cleanup.enter_context(temporarily(os.environ, "RAY_worker_niceness", "0"))
        options |= {"num_cpus": actors, "include_dashboard": False, "object_store_memory": OBJECT_STORE_BYTES}
        options["runtime_env"] = {"env_vars": {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}}
        if os.name == "posix":  # Ray gives this path to a shell, where a space would split it
            options["runtime_env"]["py_executable"] = shlex.quote(sys.executable)
    cleanup.callback(ray.shutdown)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # Ray's tips about its next release
        ray.init(address or "local", **options)
    return ray


def _check_reachable(address: str) -> None:
    """`ray.init` retries for minutes and cannot be cancelled, so try it in a process that can be."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    probe = [sys.executable, "-c", "import sys, ray; ray.init(sys.argv[1])", address]
    try:
        if address != "auto":
            socket.create_connection((host.strip("[]"), int(port)), timeout=4).close()
        subprocess.run(probe, capture_output=True, errors="replace", timeout=CONNECT_SECONDS, check=True)
        return
    except subprocess.TimeoutExpired:
        cause = f"no answer in {CONNECT_SECONDS} s"
    except subprocess.CalledProcessError as error:
        cause = error.stderr.strip().rpartition("\n")[2]
    except (OSError, ValueError, OverflowError) as error:
        cause = str(error)
    raise ConnectionError(
        f"cannot join a Ray cluster at {address} ({cause}). Give the HOST:PORT that `ray start --head` "
        "printed, and run this on one of the cluster's nodes"
    )


def _local_modules() -> list[str]:
    """The modules and packages imported from the current folder, such as the user's environment."""
    here = Path.cwd()
    found = []
    for name, module in list(sys.modules.items()):
        file = Path(vars(module).get("__file__") or "") if isinstance(module, ModuleType) else None
        if name == "parl_agents" or "." in name:
            continue
        if file == here / f"{name}.py":
            found.append(str(file))
        elif file == here / name / "__init__.py":
            found.append(str(here / name))
    return found
