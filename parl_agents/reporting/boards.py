"""The log's rows for TensorBoard and VisualDL. Each has a setting, an extra and a folder of its name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from parl_agents.extras import require
from parl_agents.reporting.table import LogTable

MODULES = {"tensorboard": "tensorboardX", "visualdl": "visualdl"}


def chosen_boards(config: Any) -> list[str]:
    """The names of the boards that the config turns on. It raises if one's extra is not installed."""
    return [name for name, module in MODULES.items() if getattr(config, name) and require(module, name)]


def add_row(board: Any, row: Mapping[str, Any]) -> None:
    for name in row.keys() - {"steps"}:
        if row[name] != "":
            board.add_scalar(name, float(row[name]), int(row["steps"]))


def _tensorboard(folder: Path, kept: LogTable, steps: int) -> Any:
    return require("tensorboardX", "tensorboard").SummaryWriter(str(folder), purge_step=steps + 1)


def _visualdl(folder: Path, kept: LogTable, steps: int) -> Any:
    """VisualDL shows only a folder's newest file, and cannot drop rows, so a resume writes all again."""
    for earlier in folder.glob("vdlrecords.*"):
        earlier.unlink()
    board = require("visualdl", "visualdl").LogWriter(str(folder))
    for row in kept.rows:
        add_row(board, row)
    return board


BOARDS = {"tensorboard": _tensorboard, "visualdl": _visualdl}
