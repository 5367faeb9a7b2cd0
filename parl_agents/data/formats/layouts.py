"""Finding the module of a layout.

Each layout is a module with `matches(path)` and `read(path, options)`. One that is written too has
`write(plan, path)` and `NEEDS`, the packages that this takes. One that a Recorder can add to has
`plan_columns(plan)` and an `Appender`. They and their libraries are imported on use.
"""

import importlib
from types import ModuleType


def layout(format: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{format}")
