"""The rows of a CSV file, as a program or a spreadsheet saves it."""

import codecs
import csv
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30  # rows that are not empty
STARTS_AS_NUMBER = re.compile(r"[\[( ]*[-+−]?[.,]?\d")

Row = tuple[int, list[str]]  # its line, and its cells


class NotATable(ValueError):
    """The file cannot be read as a table. The caller adds the file's name to the message."""


def plain_number(cell: str, comma_is_point: bool) -> str:
    """Remove a number's local formatting, so that `float` reads it. "1,234" needs `comma_is_point`."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    grouped = re.fullmatch(r"([-+]?\d{1,3}(?:([,. ])\d{3})(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?", text)
    if grouped and (grouped[3] or grouped[2] == " " or text.count(grouped[2]) > 1):
        return grouped[1].replace(grouped[2], "") + (f".{grouped[3]}" if grouped[3] else "")
    return text.replace(",", ".") if comma_is_point else text


class Sheet:
    """A CSV file whose encoding, separator and header row are detected. `errors` is as for `open`."""

    def __init__(self, path: Path, errors: str = "strict") -> None:
        self._path, self._errors = path, errors
        with path.open("rb") as file:  # Excel's "Unicode Text" is UTF-16
            self._encoding = "utf-16" if file.read(2) in (codecs.BOM_LE, codecs.BOM_BE) else "utf-8-sig"
        self.separator, self._header_place = self._find_header()

    def rows(self) -> Iterator[Row]:
        """The header and the rows after it, without the empty ones."""
        return itertools.islice(self._rows(self.separator), self._header_place, None)

    def has_decimal_commas(self, cells: Iterable[str]) -> bool:
        """Whether commas in these cells are decimal marks.

        They are not if any number has a decimal point. Commas that could all separate thousands count as
        decimal marks only in a file that is separated by semicolons.
        """
        commas = []
        for cell in cells:
            if re.fullmatch(r"[-+]?\d*\.\d+([eE][-+]?\d+)?", cell):
                return False
            if re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", cell):
                commas.append(cell)
        may_be_thousands = all(re.fullmatch(r"-?[1-9]\d{,2},\d{3}", cell) for cell in commas)
        return bool(commas) and (self.separator == ";" or not may_be_thousands)

    def _rows(self, separator: str, strict: bool = True) -> Iterator[Row]:
        with self._path.open(encoding=self._encoding, errors=self._errors, newline="") as file:
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict)
            try:
                yield from ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
            except UnicodeError:
                raise NotATable('it is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"') from None
            except csv.Error as error:
                if strict:
                    raise NotATable(
                        f"line {reader.line_num} is not CSV ({error}); look for an open quote"
                    ) from None

    def _find_header(self) -> tuple[str, int]:
        """The separator and the header's index: the row with the most names above a row of similar width."""
        best = 1
        found = None
        for separator in SEPARATORS:
            rows = [cells for _, cells in itertools.islice(self._rows(separator, False), HEADER_WITHIN)]
            for place, (cells, below) in enumerate(itertools.zip_longest(rows, rows[1:])):
                numbers = sum(bool(STARTS_AS_NUMBER.match(cell)) for cell in cells)
                names = sum(bool(cell.strip()) for cell in cells) - numbers
                if names > best and abs(len(below or cells) - len(cells)) <= len(cells) // 2:
                    best, found = names, (separator, place)
        if found is None:
            raise NotATable(
                f"none of its first {HEADER_WITHIN} rows names its columns; it needs a header, "
                "separated by commas, semicolons or tabs"
            )
        return found
