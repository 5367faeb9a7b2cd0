"""Names and environment ids that are gone, with what took their place."""

import re
from typing import Any

from gymnasium import registry

NUMPY = {
    "float": "float", "int": "int", "object": "object", "str": "str", "complex": "complex", "unicode": "str",
    "bool8": "numpy.bool_", "float_": "numpy.float64", "complex_": "numpy.complex128", "int0": "numpy.intp",
    "string_": "numpy.bytes_", "unicode_": "numpy.str_", "longfloat": "numpy.longdouble",
    "Inf": "numpy.inf", "Infinity": "numpy.inf", "infty": "numpy.inf", "PINF": "numpy.inf",
    "NINF": "-numpy.inf", "NaN": "numpy.nan", "NAN": "numpy.nan", "mat": "numpy.asmatrix",
    "product": "numpy.prod", "cumproduct": "numpy.cumprod", "alltrue": "numpy.all", "sometrue": "numpy.any",
    "round_": "numpy.round", "in1d": "numpy.isin", "trapz": "numpy.trapezoid", "row_stack": "numpy.vstack",
    "asscalar": "numpy.ndarray.item", "math": "math",
    "VisibleDeprecationWarning": "numpy.exceptions.VisibleDeprecationWarning",
}  # fmt: skip
_CONTAINERS = "Callable Hashable Iterable Iterator Mapping MutableMapping MutableSequence MutableSet Sequence"
NAMES = {
    "numpy": NUMPY,
    "collections": {name: f"collections.abc.{name}" for name in _CONTAINERS.split()},
    "time": {"clock": "time.perf_counter"},
}
WRAPPERS = {
    "FrameStack": "FrameStackObservation",
    "GrayScaleObservation": "GrayscaleObservation",
    "AutoResetWrapper": "Autoreset",
    "Monitor": "RecordVideo",
}
_ATARI_VARIANT = re.compile(r"([A-Za-z]+?)(-ram)?(Deterministic|NoFrameskip)?-v([04])")


def successor(env_id: str) -> tuple[str, dict[str, Any]] | None:
    """For a retired id, the nearest id that works, with the arguments that restore the old behaviour."""
    if _works(registry.get(env_id)):
        return None
    if match := _ATARI_VARIANT.fullmatch(env_id):
        game, ram, pace, version = match.groups()
        plain = f"{game}-v{version}"
        if (ram or pace == "Deterministic") and plain in registry:
            arguments: dict[str, Any] = {}
            if ram:
                arguments["obs_type"] = "ram"
            if pace == "NoFrameskip":
                arguments["frameskip"] = 1
            elif pace == "Deterministic":
                arguments["frameskip"] = 3 if game == "SpaceInvaders" else 4
            return plain, arguments
    name, _, version = env_id.rpartition("-v")
    later = (f"{name}-v{n}" for n in range(int(version) + 1, 10)) if version.isdecimal() else ()
    return next(((other, {}) for other in later if _works(registry.get(other))), None)


def in_words(old: str, new: str, arguments: dict[str, Any] | None = None) -> str:
    return f"`{old}` is now `{new}`{f' with {arguments}' if arguments else ''}."


def _works(spec: Any) -> bool:
    """Gymnasium still lists the MuJoCo ids that needed mujoco-py, with a function that raises."""
    return spec is not None and not getattr(spec.entry_point, "__name__", "").startswith("_raise")
