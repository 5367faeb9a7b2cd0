"""A user's scripts and notebooks as syntax trees, and which of them import each other. Nothing is run."""

import ast
import functools
import io
import json
import re
import tokenize
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MAX_BYTES = 200 * 2**20  # a notebook's pictures count too
_MAGIC = re.compile(r"^([ \t]*)(?:\w+ *= *)?(?:!(?!=)|%[a-z]).*", re.MULTILINE)


class Unreadable(Exception):
    def __init__(self, reason: str, line: int = 1) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(eq=False)
class Unit:
    """A script, or one cell of a notebook."""

    text: str
    tree: ast.Module
    cell: int | None = None  # counted from 1, over cells of every kind


class Script:
    """A parsed script or notebook."""

    def __init__(self, path: Path, units: list[Unit], text: str = "", encoding: str = "utf-8") -> None:
        self.path = path
        self.units = units
        self.text = text
        self.encoding = encoding
        self.broken_cells: dict[int, Unreadable] = {}
        self.nodes = [node for unit in units for node in ast.walk(unit.tree)]
        self.imports = [node for node in self.nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        self._meanings = dict(pair for node in self.imports for pair in bindings(node))

    def every(self, kind: Any) -> list[Any]:
        return [node for node in self.nodes if isinstance(node, kind)]

    def name_of(self, node: ast.AST) -> str:
        """The dotted name that an expression has through the imports: `np.float` is "numpy.float"."""
        if isinstance(node, ast.Attribute):
            return f"{owner}.{node.attr}" if (owner := self.name_of(node.value)) else ""
        meaning = self._meanings.get(node.id, "") if isinstance(node, ast.Name) else ""
        return meaning.removeprefix("parl_agents.compat.")

    @functools.cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    @functools.cached_property
    def _units(self) -> dict[ast.AST, Unit]:
        return {node: unit for unit in self.units for node in ast.walk(unit.tree)}

    def unit_of(self, node: ast.AST) -> Unit:
        return self._units[node]

    def position(self, node: Any) -> tuple[int, int, int]:
        return self.unit_of(node).cell or 0, node.lineno, node.col_offset

    def text_of(self, node: ast.AST) -> str:
        return ast.get_source_segment(self.unit_of(node).text, node) or ""

    def value_of(self, node: Any) -> Any:
        """For a variable, what was last assigned to it above, in the same function. Otherwise the node."""
        scope = node
        while not isinstance(scope, ast.FunctionDef | ast.Module):
            scope = self.parents[scope]
        earlier = [
            other
            for other in (ast.walk(scope) if isinstance(node, ast.Name) else ())
            if isinstance(other, ast.Assign)
            and getattr(other.targets[0], "id", None) == node.id
            and (other.end_lineno or 0) < node.lineno
        ]
        return max(earlier, key=self.position).value if earlier else node

    @functools.cached_property
    def used_names(self) -> set[str]:
        return set(map(self.name_of, self.every(ast.Name | ast.Attribute))) - {""}

    def uses(self, *packages: str) -> bool:
        return any(within(name, *packages) for name in self.used_names)

    def imports_any(self, *packages: str) -> bool:
        return any(within(name, *packages) for node in self.imports for name in imported(node))


def within(name: str, *packages: str) -> bool:
    return any(name == package or name.startswith(package + ".") for package in packages)


def imported(node: ast.Import | ast.ImportFrom) -> list[str]:
    """The dotted name of each thing that the statement imports. A relative import keeps its leading dots."""
    prefix = ""
    if isinstance(node, ast.ImportFrom):
        prefix = "." * node.level
        if node.module:
            prefix += f"{node.module}."
    return [prefix + alias.name for alias in node.names]


def bindings(node: ast.Import | ast.ImportFrom) -> list[tuple[str, str]]:
    """Each name that an import binds, and what it stands for."""
    pairs = []
    for alias, name in zip(node.names, imported(node), strict=True):
        top = alias.name.partition(".")[0]
        pairs.append((alias.asname or top, name if alias.asname or isinstance(node, ast.ImportFrom) else top))
    return pairs


def read(path: Path) -> Script:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Unreadable(f"it is over {MAX_BYTES >> 20} MB")
        data = path.read_bytes()
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        text = data.decode(encoding)
    except (SyntaxError, UnicodeError) as error:
        raise Unreadable("it is not UTF-8, and has no line such as `# coding: gbk`") from error
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from error
    if path.suffix == ".ipynb":
        return _notebook(path, text, encoding)
    return Script(path, [Unit(text, _parse(text))], text, encoding)


def _parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about escapes in the user's strings
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Unreadable(getattr(error, "msg", str(error)), getattr(error, "lineno", 1) or 1) from error


def _notebook(path: Path, text: str, encoding: str) -> Script:
    try:
        cells = list(enumerate(json.loads(text)["cells"], 1))
        code = [(number, "".join(cell["source"])) for number, cell in cells if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise Unreadable(f"it is not a notebook of format 4 ({error})") from error
    units, broken = [], {}
    for number, cell in code:
        if re.match(r"\s*%%(?!time|capture|writefile \S+\.py)", cell):
            continue  # another language
        try:
            units.append(Unit(cell, _parse_cell(cell), number))
        except Unreadable as error:
            broken[number] = error
    source = Script(path, units, text, encoding)
    source.broken_cells = broken
    return source


def _parse_cell(cell: str) -> ast.Module:
    try:
        return _parse(cell)
    except Unreadable:
        # As IPython does, each shell command or magic becomes a call on its own line.
        plain = re.sub(r"\A(\s*)%%", r"\1#", cell)
        return _parse(_MAGIC.sub(lambda line: f"{line[1]}system({line[0].strip().lstrip('!%')!r})", plain))


def local_imports(source: Script, folders: list[Path]) -> Iterator[tuple[ast.stmt, Path]]:
    """Each import statement with the files that it finds in `folders`."""
    for node in source.imports:
        for name in [name for name in imported(node) if not within(name, "parl_agents", "parl")]:
            level = len(name) - len(name.lstrip("."))
            parts = name.lstrip(".").split(".")
            for folder in source.path.parents[level - 1 : level] if level else folders:
                stems = [folder.joinpath(*parts[:n]) for n in range(1, len(parts) + 1)]
                files = [file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py"))]
                if found := [file for file in files if file.is_file()]:
                    yield from ((node, file) for file in found)
                    break


def reachable(first: Script, folders: list[Path]) -> list[Script]:
    """A script and every readable local module that it imports, directly or indirectly."""
    sources, seen = [first], {first.path}
    for source in sources:
        for _, path in local_imports(source, [*folders, source.path.parent]):
            if path not in seen:
                seen.add(path)
                try:
                    sources.append(read(path))
                except Unreadable:
                    continue  # Python will say so, if it is ever imported
    return sources
