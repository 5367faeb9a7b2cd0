"""Writing metrics.csv, and on request the same rows for TensorBoard or VisualDL."""

import csv
import warnings
from collections.abc import Sequence
from pathlib import Path

from parl_agents.errors import InputError
from parl_agents.files import sync
from parl_agents.reporting.boards import BOARDS, add_row
from parl_agents.reporting.table import LogTable, read_series
from parl_agents.storage.folder import METRICS, RunFolder
from parl_agents.types import Row


class MetricsLog:
    """Appends to metrics.csv. It is open only during a write, so other programs may read, lock or save it."""

    def __init__(self, folder: RunFolder, keep_rows: int, steps: int, boards: Sequence[str] = ()) -> None:
        """Open the log at a checkpoint. Later rows are dropped, because the run will write them again."""
        self._folder = folder
        self._path = folder.location / METRICS
        self._waiting: list[dict[str, str]] = []
        self._left_as: tuple[int, ...] = ()  # the file's stamp after our last write, to notice other writers
        table = LogTable.read(self._path) if self._path.exists() else LogTable()
        table.rows = [row for row in table.rows[:keep_rows] if float(row["steps"]) <= steps]
        self._replace(table)
        self._boards = [BOARDS[name](folder.location / name, table, steps) for name in boards]

    @property
    def rows(self) -> int:
        return self._written + len(self._waiting)

    def append(self, row: Row) -> None:
        self._waiting.append({name: str(value) for name, value in row.items()})
        self._flush()
        for board in self._boards:
            add_row(board, row)

    def sync(self) -> None:
        """Put the rows on the disk before a checkpoint counts them."""
        self._flush(to_disk=True)

    def close(self) -> None:
        for board in self._boards:
            board.close()

    def _flush(self, to_disk: bool = False) -> None:
        self._folder.check_held()
        try:
            if self._waiting:
                self._write_waiting()
            if to_disk and self._path.exists():
                sync(self._path)
        except PermissionError:  # as on Windows, while a spreadsheet has it open
            warnings.warn(f"{self._path} is locked; close it, and the rows held back are added", stacklevel=1)

    def _write_waiting(self) -> None:
        names = dict.fromkeys(name for row in self._waiting for name in row)
        if self._stamp() != self._left_as or names.keys() - self._columns:
            table = self._reread()
            table.columns += [name for name in names if name not in table.columns]
            table.rows += self._waiting
            self._replace(table)
        else:
            with self._path.open("a", newline="", encoding="utf-8") as file:
                self._folder.check_held()
                csv.DictWriter(file, self._columns, lineterminator="\n").writerows(self._waiting)
            self._written = self.rows
            self._left_as = self._stamp()
        self._waiting = []

    def _reread(self) -> LogTable:
        try:
            table = LogTable.read(self._path) if self._path.exists() else LogTable()
        except InputError:
            table = LogTable()
            kept = self._folder.set_aside(METRICS, "edited")
            warnings.warn(
                f"{METRICS} was saved in a form that cannot be continued; it is now {kept}", stacklevel=1
            )
        if (lost := self._written - len(table.rows)) > 0:
            warnings.warn(
                f"another program changed {self._path}, which now lacks {lost:,} rows", stacklevel=1
            )
        return table

    def _replace(self, table: LogTable) -> None:
        with self._folder.writing(METRICS) as draft:
            table.write(draft)
        self._columns = table.columns
        self._written = len(table.rows)
        self._left_as = self._stamp()

    def _stamp(self) -> tuple[int, ...]:
        status = self._path.stat() if self._path.exists() else None
        return (status.st_ino, status.st_size, status.st_mtime_ns) if status else ()


def read_metrics(folder: Path) -> dict[str, tuple[list[float], list[float]]]:
    """For each column of a run's log, the steps at which it has a value, and the values."""
    if not (folder / METRICS).is_file():
        raise FileNotFoundError(f"{folder} is not a run folder: it has no {METRICS}")
    return read_series(folder / METRICS)
