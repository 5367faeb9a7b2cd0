"""CSV with a row for each step, as a program or a spreadsheet saves it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from parl_agents.data.formats.flat.reader import FlatReader
from parl_agents.data.formats.flat.table import BadCell, Table
from parl_agents.data.formats.guards import Damaged, limit
from parl_agents.data.formats.reading import Reader, ReadOptions, text_array
from parl_agents.data.source import TEXT
from parl_agents.spreadsheet import STARTS_AS_NUMBER, NotATable, Row, Sheet, plain_number

MAX_BYTES = 1 << 30
BLOCK_ROWS = 20_000
STRING = np.dtypes.StringDType()
TRUTHS = {"true": True, "false": False}
MISSING = ("", "NA", "N/A", "#N/A", "null", "NULL", "None")
# "(1,200)" is not a vector: spreadsheets write negative numbers in round brackets.
VECTOR = re.compile(r"\[.*\]|\(.*,(\s.*|.*,.*)?\)", re.DOTALL)


def matches(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (".csv", ".tsv")


def read(path: Path, options: ReadOptions) -> Reader:
    limit(path.stat().st_size, MAX_BYTES, "the size in bytes of a CSV file")
    try:
        return FlatReader("csv", path, CsvTable(path), options)
    except NotATable as error:
        raise Damaged(str(error)) from None


class CsvTable(Table):
    spread = True

    def __init__(self, path: Path) -> None:
        super().__init__()
        sheet = Sheet(path)
        rows = sheet.rows()
        names = [name.strip() for name in next(rows)[1]]
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise Damaged(f"it has two columns named {repeated[0]!r}; rename one in the file")
        columns = self._read_cells(rows, names)
        self._values: dict[str, np.ndarray] = {}
        marked = (cells[np.strings.find(cells, mark) >= 0][:1000] for mark in ".," for cells in columns)
        self._comma_is_point = sheet.has_decimal_commas(itertools.chain.from_iterable(marked))
        for place, name in enumerate(names):
            cells, columns[place] = columns[place], np.empty(0)
            if (cells == "").all():
                if name:
                    self.unread[name] = "it is empty"
            elif name:
                self._values[name] = values = self._parse(name, cells)
                self.headers[name] = values.shape, TEXT if values.dtype == STRING else values.dtype
            elif place:  # the first is the row number that pandas and R add
                self.unread[f"column {place + 1}"] = "it has no name"

    def _read_cells(self, rows: Iterator[Row], names: list[str]) -> list[np.ndarray]:
        width = max(place + 1 for place, name in enumerate(names) if name)
        lines, blocks = [], []
        while block := list(itertools.islice(rows, BLOCK_ROWS)):
            for line, cells in block:
                if len(cells) != len(names):
                    if len(cells) < width or any(cells[width:]):
                        raise Damaged(
                            f"line {line} has {len(cells)} cells, and the header has {width}; mend it"
                        )
                    cells[width:] = [""] * (len(names) - width)
            lines.append(np.array([line for line, _ in block]))
            blocks.append(np.strings.strip(np.array([cells for _, cells in block], STRING)))
        if not blocks:
            raise Damaged("it has a header and no rows")
        self._lines = np.concatenate(lines)
        return [np.concatenate([block[:, place] for block in blocks]) for place in range(len(names))]

    def _parse(self, name: str, cells: np.ndarray) -> np.ndarray:
        """Parse a column as integers, booleans, floats or vectors in brackets, and failing those as text."""
        with suppress(ValueError, OverflowError):
            return cells.astype(np.int64)
        missing = np.any([cells == mark for mark in MISSING], axis=0)
        if all(cell.lower() in TRUTHS for cell in cells):
            return np.array([TRUTHS[cell.lower()] for cell in cells])
        numbers = np.strings.replace(cells, ",", ".") if self._comma_is_point else cells.copy()
        numbers[missing] = "nan"
        with suppress(ValueError):
            values = numbers.astype(np.float64)
            if missing.any():
                where = self.row_name(int(missing.argmax()))
                self.remarks[name] = (
                    f"{name!r} has {missing.sum():,} empty cells, read as NaN; one is in {where}."
                )
            return values
        return self._parse_each(name, cells, missing)

    def _parse_each(self, name: str, cells: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """Parse cell by cell. If most cells are numbers, or vectors of one length, the others become NaN."""
        parsed = list(map(self._parse_cell, cells))
        shapes = Counter(values.shape for values in parsed if values is not None)
        shape, count = shapes.most_common(1)[0] if shapes else ((), 0)
        wrong = [row for row, values in enumerate(parsed) if values is None or values.shape != shape]
        is_numeric = count and 2 * count > np.count_nonzero(~missing)
        if (row := next((row for row in wrong if not missing[row]), None)) is not None:
            wanted = "a vector like the others" if shape else "a number"
            reason = f"{name!r} is {cells[row][:60]!r} in {self.row_name(row)}, which is not {wanted}"
            if is_numeric or any(map(STARTS_AS_NUMBER.match, cells)):
                self.bad_cells[name] = BadCell(f"{reason}; mend or delete that line", mixed=bool(count))
        if not is_numeric:
            return cells
        for row in wrong:
            parsed[row] = np.full(shape, np.nan)
        if wrong:
            where = self.row_name(wrong[0])
            self.remarks[name] = (
                f"{name!r} has {len(wrong):,} cells with no number, read as NaN; one is in {where}."
            )
        return np.array(parsed)

    def _parse_cell(self, cell: str) -> np.ndarray | None:
        with suppress(ValueError):
            if VECTOR.fullmatch(cell):
                return np.array(parts, float) if (parts := cell[1:-1].replace(",", " ").split()) else None
            return np.array(float(TRUTHS.get(cell.lower(), plain_number(cell, self._comma_is_point))))
        return None

    def rows(self, key: str, start: int, stop: int) -> np.ndarray:
        values = self._values[key][start:stop]
        return text_array(values.tolist()) if values.dtype == STRING else values.copy()

    def row_name(self, row: int) -> str:
        return f"line {self._lines[row]}"
