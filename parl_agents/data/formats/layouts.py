"""Finding the module that implements a format.

Each such module has `matches(path)` and `read(path, options)`. If the format can be written, it also has
`write(plan, path)` and `NEEDS`, which maps each required package to its extra. If a Recorder can append to
it, it also has `plan_columns(plan)` and an `Appender`. The modules are imported on first use.
"""

import importlib
from types import ModuleType


def layout(format: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{format}")
