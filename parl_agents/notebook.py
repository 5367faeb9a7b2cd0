"""Showing things in Jupyter. IPython is imported only where it is already running."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def ipython_shell() -> Any:
    """None outside IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def is_notebook() -> bool:
    """Whether this is Jupyter. Spyder's console has a kernel too, but cannot update its output."""
    has_kernel = "ipykernel" in sys.modules and hasattr(ipython_shell(), "kernel")
    return has_kernel and "spyder_kernels" not in sys.modules


def html_table(rows: Mapping[str, object]) -> str:
    """A table of names and values, without those that are None."""
    from tabulate import tabulate

    cells = [[name, _formatted(value)] for name, value in rows.items() if value is not None]
    return str(tabulate(cells, tablefmt="html", disable_numparse=True))


def _formatted(value: object) -> object:
    if isinstance(value, float):
        return f"{value:,.5g}"
    return f"{value:,}" if type(value) is int else value


class CellOutput:
    """One output of a notebook cell, which each call of `show` replaces."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, content: Any, **options: Any) -> None:
        from IPython.display import display

        if self._handle is None:
            self._handle = display(content, display_id=True, **options)
        else:
            self._handle.update(content, **options)

    def show_file(self, path: Path) -> None:
        """A picture or a video. It is copied into the notebook."""
        from IPython.display import Image, Video

        is_video = path.suffix.lower() == ".mp4"
        self.show(Video(str(path), embed=True) if is_video else Image(path.read_bytes()))
