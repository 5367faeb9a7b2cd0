"""From edits to a unified diff. Only the characters named change, so comments and layout stay."""

import ast
import difflib
import itertools
import json
import re
from typing import Any

from parl_agents.porting.lint.program import Edit
from parl_agents.porting.sources import Script, Unit

Change = tuple[int, int, str]  # the span to replace, and its new text


def diff(source: Script, edits: list[Edit], name: str) -> bytes:
    """The diff of one file, in its own encoding and line endings, which `git apply` and `patch` need."""
    texts = {
        unit: _Text(source, unit).edited([edit for edit in edits if source.unit_of(edit.node) is unit])
        for unit in source.units
    }
    new = _in_notebook(source.text, texts) if source.path.suffix == ".ipynb" else texts[source.units[0]]
    lines = [re.findall(rb"[^\n]*\n|[^\n]+", text.encode(source.encoding)) for text in (source.text, new)]
    ending = "\t" if " " in name else ""  # a tab marks the end of a name that contains spaces
    names = [f"{side}/{name}{ending}".encode(errors="surrogateescape") for side in "ab"]
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in difflib.diff_bytes(difflib.unified_diff, *lines, *names)  # type: ignore[arg-type]
    )


class _Text:
    def __init__(self, source: Script, unit: Unit) -> None:
        self._source = source
        self._text = unit.text
        self._lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", unit.text)
        self._starts = [0, *itertools.accumulate(map(len, self._lines))]
        self._newline = "\r\n" if "\r\n" in unit.text else "\n"

    def edited(self, edits: list[Edit]) -> str:
        deleted = {edit.node for edit in edits if edit.new is None}
        changes = [change for edit in edits for change in self._changes(edit, deleted)]
        pieces, done = [], 0
        for start, end, new in sorted(dict.fromkeys(changes), key=lambda change: change[:2]):
            if start >= done:  # skip a change inside a span that is already replaced
                pieces += [self._text[done:start], new]
                done = end
        return "".join(pieces) + self._text[done:]

    def _changes(self, edit: Edit, deleted: set[Any]) -> list[Change]:
        start, end = self._span(edit.node)
        line_start, line_end = self._starts[edit.node.lineno - 1], self._starts[edit.node.end_lineno]
        before, after = self._text[line_start:start], self._text[end:line_end]
        is_alone = not before.strip() and not after.lstrip().startswith(";")
        if edit.new is None:
            siblings = self._block(edit.node)
            if not is_alone or (deleted.issuperset(siblings) and edit.node is siblings[0]):
                return [(start, end, "pass")]
            if after.strip():  # keep the comment that follows the statement
                return [(start, line_end - len(after.lstrip()), "")]
            return [(line_start, line_end, "")]
        if edit.place == "before":
            if is_alone:
                return [(line_start, line_start, before + edit.new + self._newline)]
            return [(start, start, f"{edit.new}; ")]
        if edit.place == "after":
            new = edit.new.replace("{}", self._source.text_of(edit.keeping))
            stop = end + len(after.rstrip("\r\n"))
            return [(stop, stop, self._newline + before + new) if is_alone else (end, end, f"; {new}")]
        head, keeps, tail = edit.new.partition("{}")
        if not keeps:
            return [(start, end, edit.new)]
        # Replace only the text around the kept node, so that the node can have edits of its own.
        inner_start, inner_end = self._span(edit.keeping)
        return [(start, inner_start, head), (inner_end, end, tail)]

    def _span(self, node: Any) -> tuple[int, int]:
        """A node's start and end as character offsets. The syntax tree counts columns in bytes of UTF-8."""
        start, end = (
            self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode(errors="ignore"))
            for line, column in [(node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)]
        )
        return start, end

    def _block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statements of the block that holds `statement`."""
        parent = self._source.parents[statement]
        if isinstance(parent, ast.Module):
            return [statement, ast.Pass()]  # a module may be left empty, so pretend that a statement remains
        blocks = [value for _, value in ast.iter_fields(parent) if isinstance(value, list)]
        return next(block for block in blocks if statement in block)


def _in_notebook(text: str, cells: dict[Unit, str]) -> str:
    """Replace each changed cell's source where it stands, in the style of the file."""
    waiting = [(unit.text, new) for unit, new in cells.items() if new != unit.text]
    decoder, pieces, done = json.JSONDecoder(), [], 0
    for key in re.finditer(r'(?<!\\)"source"\s*:\s*', text):
        old, end = decoder.raw_decode(text, key.end())
        if waiting and isinstance(old, list | str) and "".join(map(str, old)) == waiting[0][0]:
            new = waiting.pop(0)[1]
            written = text[key.end() : end]
            parts = [new] if isinstance(old, str) else new.splitlines(keepends=True)
            strings = [json.dumps(part, ensure_ascii=written.isascii()) for part in parts]
            gap, closing = re.findall(r"(?s)^\[?(\s*).*?(\s*)\]?$", written)[0]
            separator = "," + (gap or " ")
            joined = strings[0] if isinstance(old, str) else f"[{gap}{separator.join(strings)}{closing}]"
            pieces += [text[done : key.end()], joined]
            done = end
    return "".join(pieces) + text[done:]
