"""CSV with a row for each step, as a program or a spreadsheet saves it."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from parl_agents.data.formats.flat.reader import FlatReader
from parl_agents.data.formats.flat.table import Doubt, Table
from parl_agents.data.formats.guards import Damaged, limit
from parl_agents.data.formats.reading import Reader, ReadOptions, text_array
from parl_agents.data.source import TEXT

MAX_BYTES = 1 << 30
SEPARATORS = ",;\t|"
HEADER_WITHIN = 30  # rows that are not empty
BLOCK_ROWS = 20_000
STRING = np.dtypes.StringDType()
MISSING = ("", "NA", "N/A", "#N/A", "null", "NULL", "None")
STARTS_AS_NUMBER = re.compile(r"[\[( ]*[-+−]?[.,]?\d")
# One number in round brackets, even with a comma in it, is an accountant's negative.
VECTOR = re.compile(r"\[.*\]|\(.*,(\s.*|.*,.*)?\)", re.DOTALL)

Row = tuple[int, list[str]]  # its line, and its cells


def matches(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (".csv", ".tsv")


def read(path: Path, options: ReadOptions) -> Reader:
    limit(path.stat().st_size, MAX_BYTES, "the size in bytes of a CSV file")
    try:
        return FlatReader("csv", path, CsvTable(path), options)
    except UnicodeDecodeError:
        raise Damaged('it is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"') from None


def _rows(path: Path, separator: str, strict: bool = True) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            yield from ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
        except csv.Error as error:
            if strict:
                raise Damaged(
                    f"line {reader.line_num} is not CSV ({error}); look for an open quote"
                ) from None


def _find_header(path: Path) -> tuple[str, int]:
    """The separator, and the place among the rows, that give the most names above a row as wide."""
    best, found = 1, None
    for separator in SEPARATORS:
        rows = [cells for _, cells in itertools.islice(_rows(path, separator, False), HEADER_WITHIN)]
        for place, (cells, below) in enumerate(itertools.zip_longest(rows, rows[1:])):
            numbers = sum(bool(STARTS_AS_NUMBER.match(cell)) for cell in cells)
            names = sum(bool(cell.strip()) for cell in cells) - numbers
            if names > best and abs(len(below or cells) - len(cells)) <= len(cells) // 2:
                best, found = names, (separator, place)
    if found is None:
        raise Damaged(
            f"none of its first {HEADER_WITHIN} rows names its columns; it needs a header such as "
            "episode,state_x,action, separated by commas, semicolons or tabs"
        )
    return found


class CsvTable(Table):
    spread = True

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._separator, place = _find_header(path)
        rows = itertools.islice(_rows(path, self._separator), place, None)
        names = [name.strip() for name in next(rows)[1]]
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise Damaged(f"it has two columns named {repeated[0]!r}; rename one in the file")
        columns = self._read_cells(rows, names)
        self._values: dict[str, np.ndarray] = {}
        self._comma_is_point = self._has_decimal_commas(columns)
        for place, name in enumerate(names):
            cells, columns[place] = columns[place], np.empty(0)
            if (cells == "").all():
                self.unread |= {name: "it is empty"} if name else {}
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

    def _has_decimal_commas(self, columns: list[np.ndarray]) -> bool:
        """Not if a number has a point, nor, unless semicolons separate, if all could be thousands."""
        commas = [
            cell
            for cells in columns
            for cell in cells[np.strings.find(cells, ",") >= 0][:1000]
            if re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", cell)
        ]
        if not commas or any(
            re.fullmatch(r"[-+]?\d*\.\d+([eE][-+]?\d+)?", cell)
            for cells in columns
            for cell in cells[np.strings.find(cells, ".") >= 0][:1000]
        ):
            return False
        return self._separator == ";" or not all(re.fullmatch(r"-?[1-9]\d{,2},\d{3}", c) for c in commas)

    def _parse(self, name: str, cells: np.ndarray) -> np.ndarray:
        """Whole numbers, truth values, numbers, vectors in brackets, or else text."""
        with suppress(ValueError, OverflowError):
            return cells.astype(np.int64)
        missing = np.any([cells == mark for mark in MISSING], axis=0)
        if cells[~missing][:1].tolist() in (["true"], ["false"], ["True"], ["False"], ["TRUE"], ["FALSE"]):
            truths = np.array([{"true": 1, "false": 0}.get(cell.lower(), np.nan) for cell in cells])
            if not np.isnan(truths).any():
                return truths.astype(bool)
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
        return self._parse_vectors(name, cells, numbers)

    def _parse_vectors(self, name: str, cells: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        is_vector = cells[0].startswith(("[", "("))
        rows: list[list[float]] = []
        for row, cell in enumerate(cells if is_vector else numbers):
            try:
                is_closed = is_vector and bool(VECTOR.fullmatch(cell))
                rows.append(list(map(float, cell[1:-1].replace(",", " ").split() if is_closed else [cell])))
                if not rows[-1] or len(rows[-1]) != len(rows[0]):
                    raise ValueError
            except ValueError:
                wanted = "a vector like the first" if is_vector and row else "a number"
                if any(map(STARTS_AS_NUMBER.match, cells)):
                    reason = f"{name!r} is {cells[row][:60]!r} in {self.row_name(row)}, which is not {wanted}"
                    self.doubts[name] = Doubt(f"{reason}; mend or delete that line", mixed=row > 0)
                return cells
        return np.array(rows)

    def rows(self, key: str, start: int, stop: int) -> np.ndarray:
        values = self._values[key][start:stop]
        return text_array(values.tolist()) if values.dtype == STRING else values.copy()

    def row_name(self, row: int) -> str:
        return f"line {self._lines[row]}"
