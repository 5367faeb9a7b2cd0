"""The real PARL 2.2.1, imported in a way that works on Paddle 3.

    from parl_agents.compat import parl

PARL itself is not modified. These things are changed only while it is imported:

- its search for a framework is answered without a child process;
- its backend is set to Paddle;
- $DEBUG is hidden;
- `parl.remote`, PyTorch and `scipy.signal` are replaced by stubs, so that they do not load.

docs/porting.md shows what each of these prevents.
"""

import importlib
import logging
import multiprocessing
import os
import re
import sys
import warnings
from collections.abc import Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from parl_agents.extras import MissingExtra, device_build
from parl_agents.startup import large_import

# Paddle warns at import when ccache is missing; it matters only for compiling custom operators.
warnings.filterwarnings("ignore", message="No ccache found")

with large_import():
    import paddle

__all__ = ["parl"]

# The versions on which the private Paddle calls in nn/private.py are checked. Those calls change after 3.3.
PADDLE_VERSIONS = ("3.3.0", "3.3.1")


def check_paddle(version: str) -> None:
    """Refuse an unsupported Paddle. pip does not check a GPU build, whose package has another name."""
    if not any(re.match(rf"{re.escape(known)}($|\.post|\+)", version) for known in PADDLE_VERSIONS):
        name = device_build() or "paddlepaddle"
        raise MissingExtra(
            f"this is {name} {version}, and parl-agents works with {' and '.join(PADDLE_VERSIONS)}; install "
            f"{name}=={PADDLE_VERSIONS[-1]}, as https://www.paddlepaddle.org.cn/install/quick shows"
        )


@contextmanager
def temporarily(mapping: MutableMapping[str, Any], key: str, value: Any) -> Iterator[None]:
    """Set `key` to `value`, or hide it if `value` is None."""
    before = mapping.pop(key, None)
    if value is not None:
        mapping[key] = value
    try:
        yield
    finally:
        mapping.pop(key, None)
        if before is not None:
            mapping[key] = before


def _answer_framework_search(target: Any, args: tuple[dict[str, bool]]) -> SimpleNamespace:
    """Stand in for the child process in which PARL looks for `paddle.fluid`."""
    args[0].update(_HAS_PADDLE=True, _HAS_FLUID=False, _HAS_TORCH=False)
    return SimpleNamespace(start=lambda: None, join=lambda: None)


def _no_xparl(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
        "xparl is not loaded: as released, it unpickles unauthenticated network input. "
        "Use `train.py --actors N`, which runs on Ray."
    )


def _import_parl() -> Any:
    earlier = sys.modules.get("parl")
    if issubclass(getattr(earlier, "Model", object), paddle.nn.Layer):
        return earlier
    # A plain `import parl` that failed, or found no Paddle, leaves wrong answers in its submodules.
    for name in [name for name in sys.modules if name.startswith("parl.")]:
        del sys.modules[name]
    logging.getLogger("PARL").handlers.clear()  # each import adds one, and every line would print twice

    remote = ModuleType("parl.remote")
    vars(remote).update(remote_class=_no_xparl, connect=_no_xparl)
    with ExitStack() as stack:
        for mapping, key, value in [
            (vars(multiprocessing), "Manager", lambda: SimpleNamespace(dict=dict)),
            (vars(multiprocessing), "Process", _answer_framework_search),
            (os.environ, "PARL_BACKEND", "paddle"),
            (os.environ, "DEBUG", None),  # whatever its value, PARL would write parl_debug.log here
            (sys.modules, "parl.remote", remote),
            (sys.modules, "torch", ModuleType("torch")),  # on Windows the search imports it, beside Paddle
            (sys.modules, "scipy.signal", ModuleType("scipy.signal")),
        ]:
            stack.enter_context(temporarily(mapping, key, value))  # type: ignore[arg-type]
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.INFO)  # PARL logs the command line to standard output
        if earlier is not None:
            for name in [name for name, value in vars(earlier).items() if isinstance(value, ModuleType)]:
                delattr(earlier, name)
            return importlib.reload(earlier)  # in place, so the user's own reference is mended too
        try:
            import parl
        except ModuleNotFoundError as error:
            raise ImportError(
                f"PARL did not import ({error}). It is bundled when parl-agents is installed: "
                "in the checkout, run `pip install --no-deps -e .`."
            ) from error
        return parl


check_paddle(paddle.__version__)
parl = _import_parl()
# Paddle's own handler answers SIGTERM with a C++ stack trace.
paddle.disable_signal_handler()
