"""Try a plain `import parl` in each way that it goes wrong, then compat. Prints the findings as JSON.

xparl is never loaded: its first dependency is hidden, or the whole of it is replaced.
"""

import importlib
import json
import logging
import multiprocessing
import os
import sys
from types import SimpleNamespace


def attempt(start_method, without_xparl):
    for name in [name for name in sys.modules if name.partition(".")[0] in ("parl", "parl_agents")]:
        del sys.modules[name]
    multiprocessing.set_start_method(start_method, force=True)
    if without_xparl:
        sys.modules["parl.remote"] = SimpleNamespace(remote_class=None, connect=None)
    plain, error = None, None
    try:
        plain = importlib.import_module("parl")
        plain.Model  # noqa: B018
    except Exception as caught:
        error = f"{type(caught).__name__}: {caught}"
    found = {"error": error, "scipy.signal": "scipy.signal" in sys.modules, "files": os.listdir()}

    parl = importlib.import_module("parl_agents.compat").parl
    return found | {
        "mended": issubclass(parl.Model, paddle.nn.Layer) and issubclass(parl.algorithms.DQN, parl.Algorithm),
        "same module": plain is parl,
        "log handlers": len(logging.getLogger("PARL").handlers),
    }


if __name__ == "__main__":
    import paddle  # first, so that each forked search finds it loaded

    sys.modules["zmq"] = None
    os.environ.pop("PARL_BACKEND", None)
    os.environ["DEBUG"] = "0"
    attempts = {"spawn": ("spawn", False), "remote": ("fork", False), "no model": ("fork", True)}
    print(json.dumps({name: attempt(*arguments) for name, arguments in attempts.items()}))
