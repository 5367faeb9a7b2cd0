"""From a path to its findings and its patch."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from parl_agents.errors import InputError
from parl_agents.porting import dialect
from parl_agents.porting.lint import patch
from parl_agents.porting.lint.gym_rules import gym_hits
from parl_agents.porting.lint.program import Hit, Program
from parl_agents.porting.lint.rules import RULES
from parl_agents.porting.sources import Script, Unreadable, local_imports, reachable, read
from parl_agents.porting.traps import TRAPS

MAX_FILES = 5_000
_NOT_THE_USERS = {"__pycache__", "site-packages", "node_modules", "parl_agents"}


@dataclass
class Finding:
    file: str
    line: int
    problem: str
    fix: str
    trap: str = "unreadable"
    link: str | None = None
    cell: int | None = None
    patched: bool = False
    chinese_link: str | None = None


@dataclass
class Review:
    files: int = 0
    findings: list[Finding] = field(default_factory=list)
    patch: bytes = b""


def review(path: Path) -> Review:
    """Check a script, a notebook or a folder. A script is read with the local modules that it imports."""
    if not path.exists():
        raise InputError(f"{path} does not exist; name a script, a notebook or a folder")
    path = Path(os.path.abspath(path))
    root = path if path.is_dir() else path.parent
    base = Path.cwd() if root.is_relative_to(Path.cwd()) else root
    files = _files(path)
    result = Review()
    sources: list[Script] = []
    for file in files:
        try:
            sources.append(read(file))
        except Unreadable as error:
            result.findings.append(_unreadable(_name(file, base), error))
    if sources and path.is_file():
        sources = reachable(sources[0], [root])
    result.files = max(len(files), len(sources))

    hits = [hit for program in _programs(sources, root) for hit in _hits(program)]
    for source in sources:
        name = _name(source.path, base)
        own = [hit for hit in hits if hit.source is source]
        result.findings += [_unreadable(name, error, cell) for cell, error in source.broken_cells.items()]
        by_line = {(*source.position(hit.node)[:2], hit.key, hit.detail): hit for hit in own}
        result.findings += [_finding(name, hit) for hit in by_line.values()]
        if edits := [edit for hit in own for edit in hit.edits]:
            result.patch += patch.diff(source, edits, name)
    result.findings.sort(key=lambda found: (found.file, found.cell or 0, found.line))
    return result


def _files(path: Path) -> list[Path]:
    found = [path] if path.is_file() else []
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(name for name in inner if _is_users(Path(folder, name)))
        found += [Path(folder, name) for name in sorted(names) if name.endswith((".py", ".ipynb"))]
        if len(found) > MAX_FILES:
            raise InputError(f"{path} holds over {MAX_FILES:,} scripts; name one project's folder")
    if not found:
        raise InputError(f"{path} holds no .py or .ipynb file")
    return found


def _is_users(folder: Path) -> bool:
    is_installed = any((folder / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_USERS or is_installed)


def _name(file: Path, base: Path) -> str:
    return Path(os.path.relpath(file, base)).as_posix()


def _programs(sources: list[Script], root: Path) -> Iterator[Program]:
    """Split the scripts into groups that are connected by imports."""
    by_path = {source.path: source for source in sources}
    links = {
        source: list(local_imports(source, [f for f in source.path.parents if f.is_relative_to(root)]))
        for source in sources
    }
    groups = {source: {source} for source in sources}
    for source in sources:
        for other in (by_path[path] for _, path in links[source] if path in by_path):
            if groups[other] is not groups[source]:
                groups[source] |= groups[other]
                groups.update(dict.fromkeys(groups[other], groups[source]))
    for group in {id(group): group for group in groups.values()}.values():
        yield Program(sorted(group, key=lambda source: source.path), links)


def _hits(program: Program) -> list[Hit]:
    hits = [hit for source in program.sources for rule in RULES for hit in rule(program, source)]
    hits += gym_hits(program)
    if dialect.is_for_fluid(program.sources):
        for hit in hits:
            hit.edits = []  # a half-ported 1.x program would run on neither old nor new Paddle
    return hits


def _finding(file: str, hit: Hit) -> Finding:
    trap = TRAPS[hit.key]
    return Finding(
        file=file,
        line=hit.node.lineno,
        problem=f"{trap.problem} {hit.detail}".strip(),
        fix=hit.fix or trap.fix,
        trap=trap.key,
        link=trap.link,
        cell=hit.source.unit_of(hit.node).cell,
        patched=bool(hit.edits),
        chinese_link=trap.chinese_link,
    )


def _unreadable(file: str, error: Unreadable, cell: int | None = None) -> Finding:
    problem = f"This {'cell' if cell else 'file'} does not parse, so it was not checked: {error}."
    return Finding(file, error.line, problem, "Mend it, and run this command again.", cell=cell)
