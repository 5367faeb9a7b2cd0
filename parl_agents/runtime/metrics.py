"""metrics.csv, and on request the same rows as TensorBoard events."""

import csv
import os
from pathlib import Path
from typing import Any

from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.files import atomic
from parl_agents.runtime.folder import METRICS

COLUMNS = ["episodes", "steps", "seconds", "train_return", "loss", "eval_mean", "eval_std", "val_loss"]
Row = dict[str, Any]


class MetricsLog:
    def __init__(self, folder: Path, keep_rows: int, steps: int, tensorboard: bool) -> None:
        """Open the log at a checkpoint. Later rows are dropped, because the run will write them again."""
        path = folder / METRICS
        kept = path.read_bytes().splitlines(keepends=True)[: keep_rows + 1] if path.exists() else []
        with atomic(path) as draft:
            draft.write_bytes(b"".join(kept) or ",".join(COLUMNS).encode() + b"\n")
        self.rows = max(len(kept) - 1, 0)
        self._file = path.open("a", newline="")
        self._writer = csv.DictWriter(self._file, COLUMNS, lineterminator="\n")
        self._events = None
        if tensorboard:
            events = require("tensorboardX", "tensorboard")
            self._events = events.SummaryWriter(str(folder / "tensorboard"), purge_step=steps + 1)

    def append(self, row: Row) -> None:
        self._writer.writerow(row)
        self._file.flush()
        self.rows += 1
        if self._events:
            for name in row.keys() - {"steps"}:
                self._events.add_scalar(name, row[name], row["steps"])

    def sync(self) -> None:
        """Put the rows on the disk before a checkpoint counts them."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        if self._events:
            self._events.close()
        self._file.close()


def read_metrics(folder: Path) -> dict[str, tuple[list[float], list[float]]]:
    """For each column, the steps at which it has a value, and the values."""
    path = folder / METRICS
    if not path.is_file():
        raise FileNotFoundError(f"{folder} is not a run folder: it has no {METRICS}")
    series: dict[str, tuple[list[float], list[float]]] = {name: ([], []) for name in COLUMNS}
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        try:
            if not set(COLUMNS) <= set(reader.fieldnames or ()):
                raise ValueError(f"the header is not {','.join(COLUMNS)}")
            for row in reader:
                if None in row:
                    raise ValueError("too many cells")
                if None in row.values():
                    continue  # cut short by a crash
                for name in filter(row.get, COLUMNS):
                    series[name][0].append(float(row["steps"]))
                    series[name][1].append(float(row[name]))
        except (ValueError, csv.Error) as error:
            raise InputError(
                f"{path}, line {reader.line_num}, is not as training wrote it: {error}"
            ) from error
    return series
