"""A Program is a group of files that import each other. A rule reports a Hit in it, with any Edits."""

import ast
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from parl_agents.porting.sources import Script, imported, within


@dataclass
class Edit:
    """New text for a node, in which `{}` stands for the node `keeping`. None deletes a statement."""

    node: Any
    new: str | None
    keeping: Any = None
    place: str = "over"  # or "before" or "after" its statement, as a line of its own


@dataclass
class Hit:
    """One occurrence of the trap `key`. It has no edits if it must be fixed by hand."""

    key: str
    source: Script
    node: Any
    edits: list[Edit] = field(default_factory=list)
    detail: str = ""
    fix: str | None = None  # in place of the trap's own


class Program:
    def __init__(self, sources: list[Script], links: dict[Script, list[tuple[ast.stmt, Path]]]) -> None:
        self.sources = sources
        self._links = links  # for each script, its imports of local files

    def imports_any(self, *packages: str) -> bool:
        return any(source.imports_any(*packages) for source in self.sources)

    def every(self, kind: Any) -> list[tuple[Script, Any]]:
        return [(source, node) for source in self.sources for node in source.every(kind)]

    @functools.cached_property
    def after_compat(self) -> set[Script]:
        """The modules that are only ever imported once compat has been."""
        covered: set[Script] = set()
        while more := {s for s in self.sources if s not in covered and self._is_covered(s, covered)}:
            covered |= more
        return covered

    def _is_covered(self, module: Script, covered: set[Script]) -> bool:
        ways = [
            (source, node)
            for source in self.sources
            for node, path in self._links[source]
            if path == module.path and source is not module
        ]
        return bool(ways) and all(source in covered or follows_compat(source, node) for source, node in ways)


def follows_compat(source: Script, node: ast.AST) -> bool:
    return any(
        source.position(other) < source.position(node)
        for other in source.imports
        if any(within(name, "parl_agents.compat") for name in imported(other))
    )
