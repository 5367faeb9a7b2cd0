"""metrics.csv as rows of text. It is read by column name, as another program may have saved it again."""

import csv
import math
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from parl_agents.errors import InputError
from parl_agents.spreadsheet import NotATable, Sheet, plain_number

COLUMNS = ["episodes", "steps", "seconds", "train_return", "loss", "eval_mean", "eval_std", "val_loss"]
KEEP_BYTES = "surrogateescape"


@dataclass
class LogTable:
    columns: list[str] = field(default_factory=lambda: list(COLUMNS))
    rows: list[dict[str, str]] = field(default_factory=list)  # in the order of their steps

    @classmethod
    def read(cls, path: Path) -> "LogTable":
        if not path.read_bytes().strip():
            return cls()
        try:  # the numbers are ASCII, and notes in any other encoding keep their bytes
            sheet = Sheet(path, errors=KEEP_BYTES)
            lines = list(sheet.rows())
        except NotATable as error:
            raise _unreadable(path, 1, str(error)) from None
        has_commas = sheet.has_decimal_commas(cell.strip() for _, cells in lines for cell in cells)
        number, header = lines.pop(0)
        header = [name.strip() for name in header]
        if missing := [name for name in COLUMNS if name not in header]:
            raise _unreadable(path, number, f"the header has no column {missing[0]}")
        if repeated := [name for name in header if name and header.count(name) > 1]:
            raise _unreadable(path, number, f"the header has {repeated[0]} twice")
        if lines and len(lines[-1][1]) < len(header) and not _ends_a_line(path):
            lines.pop()  # cut short by a crash

        rows = []
        for number, cells in lines:
            if "".join(cells[len(header) :]).strip():
                raise _unreadable(path, number, "it has more cells than the header")
            row = {
                name: cell.strip() for name, cell in zip(header, cells, strict=False) if name and cell.strip()
            }
            row = {name: _as_written(cell, has_commas) for name, cell in row.items()}
            for name in COLUMNS:
                if (name in row or name == "steps") and to_number(row.get(name, "")) is None:
                    raise _unreadable(path, number, f"{name} is {row.get(name, '')!r}, which is not a number")
            if not float(row["steps"]).is_integer():
                raise _unreadable(path, number, f"steps is {row['steps']!r}, which is no whole number")
            rows.append(row)
        rows.sort(key=lambda row: float(row["steps"]))
        return cls([*COLUMNS, *(name for name in header if name and name not in COLUMNS)], rows)

    def write(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8", errors=KEEP_BYTES) as file:
            writer = csv.DictWriter(file, self.columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(self.rows)


def _as_written(cell: str, has_decimal_commas: bool) -> str:
    """Undo a spreadsheet's formatting of a number. Other text stays as it is."""
    if to_number(cell) is not None:
        return cell
    plain = plain_number(cell, has_decimal_commas)
    if re.fullmatch(r"-?[1-9]\d{,2},\d{3}", plain):  # the file has decimal points, so this is thousands
        plain = plain.replace(",", "")
    return cell if to_number(plain) is None else plain


def to_number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def read_series(path: Path) -> dict[str, tuple[list[float], list[float]]]:
    """For each column, the steps at which it has a number, and the numbers."""
    table = LogTable.read(path)
    series: dict[str, tuple[list[float], list[float]]] = {name: ([], []) for name in table.columns}
    texts = {}
    for row in table.rows:
        for name, cell in row.items():
            if (value := to_number(cell)) is None:
                texts[name] = cell
            elif math.isfinite(value):
                series[name][0].append(float(row["steps"]))
                series[name][1].append(value)
    for name, cell in texts.items():
        if series[name][0]:  # otherwise it is a column of notes
            warnings.warn(
                f"{path}: {name!r} holds {cell!r}, which is not a number and is left out", stacklevel=1
            )
    return series


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-2, 2)
        return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def _unreadable(path: Path, line: int, fault: str) -> InputError:
    return InputError(
        f"{path}, line {line}, is not as training wrote it: {fault}. Save it as CSV with "
        "plain numbers, or move it away and a resumed run begins a new one"
    )
