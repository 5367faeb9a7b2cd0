"""Detecting from its source which gym and PARL a program was written for, and its version checks."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from parl_agents.porting.sources import Script, within

OLD_GYM, LAST_GYM = "0.25.2", "0.26.2"
FLUID = ("paddle.fluid", "parl.layers", "parl.core.fluid", "parl.framework", "parl.compile")
VERSIONED = ("paddle", "parl", "gym", "numpy")


def is_call_of(node: Any, *methods: str) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in methods


def last_name(node: ast.AST) -> str:
    """The last name in an expression: `c` for `a.b.c`, `c[0]` or `c()`."""
    if isinstance(node, ast.Subscript | ast.Call):
        return last_name(node.value if isinstance(node, ast.Subscript) else node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def is_first(node: Any) -> bool:
    """Whether the expression is `something[0]`."""
    return isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant) and node.slice.value == 0


def unpacked(source: Script, call: ast.Call) -> list[ast.expr]:
    """The targets that a call's result is split into, if their number is fixed."""
    parent = source.parents[call]
    target = parent.targets[0] if isinstance(parent, ast.Assign) else None
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else []
    return [] if any(isinstance(part, ast.Starred) for part in parts) else parts


def gym_version(sources: Iterable[Script]) -> str | None:
    """The gym release that the calls of `step` and `reset` point to, or None if they give no sign."""
    signs: set[str] = set()
    for source in sources:
        for call in source.every(ast.Call):
            parts = unpacked(source, call)
            if any(keyword.arg in ("new_step_api", "return_info") for keyword in call.keywords):
                signs.add("old keyword")
            if is_call_of(call, "step"):
                if len(parts) == 4:
                    signs.add("four values")
                # A user's own simulator may return a fifth value after `info`, which is no sign of gym 0.26.
                elif len(parts) == 5 and not re.search("info", last_name(parts[3])):
                    signs.add("five values")
            elif is_call_of(call, "reset"):
                if len(parts) == 2 and re.search("^_+$|info", last_name(parts[1])):
                    signs.add("obs and info")
                elif is_first(source.parents[call]):
                    signs.add("indexed reset")
    if "old keyword" in signs:  # with these, an older gym returns the new values too
        return OLD_GYM
    if signs & {"five values", "obs and info"}:
        return LAST_GYM
    if "four values" in signs:
        return OLD_GYM
    return LAST_GYM if "indexed reset" in signs else None


def is_for_fluid(sources: list[Script]) -> bool:
    """Whether a program is for Paddle 1.x. A newer one may have a stray use of fluid."""
    methods = {method.name for source in sources for method in source.every(ast.FunctionDef)}
    is_newer = any(source.uses("paddle.nn", "paddle.to_tensor") for source in sources)
    return any(source.uses(*FLUID) for source in sources) and ("build_program" in methods or not is_newer)


def torch_models(source: Script) -> list[ast.ClassDef]:
    return [
        kind
        for kind in source.every(ast.ClassDef)
        if "parl.Model" in map(source.name_of, kind.bases)
        and any(source.name_of(node).startswith("torch.nn") for node in ast.walk(kind))
    ]


def is_version_check(source: Script, node: ast.AST) -> bool:
    """An `assert` on a version, or an `if` on one that ends the program."""
    if isinstance(node, ast.If):
        last = node.body[-1]
        exits = isinstance(last, ast.Expr) and last_name(last.value) in ("exit", "quit")
        if node.orelse or not (exits or isinstance(last, ast.Raise | ast.Assert)):
            return False
    elif not isinstance(node, ast.Assert):
        return False
    return any(versioned_package(source, part) for part in ast.walk(node.test))


def versioned_package(source: Script, node: ast.AST) -> str:
    """The package whose version this expression is."""
    package, _, rest = source.name_of(node).partition(".")
    is_version = rest in ("__version__", "version.full_version", "version.VERSION", "version.version")
    return package if is_version and package in VERSIONED else ""


def starts_xparl(node: ast.AST) -> bool:
    """A call that runs the xparl command."""
    if not (isinstance(node, ast.Call) and node.args):
        return False
    runs = last_name(node) in ("system", "popen", "Popen", "run", "call", "check_call", "check_output")
    texts = [part for part in ast.walk(node.args[0]) if isinstance(part, ast.Constant)]
    first = min(texts, key=lambda part: (part.lineno, part.col_offset), default=None)
    return runs and first is not None and bool(re.match(r"\s*xparl(\s|$)", str(first.value)))


def fluid_calls(source: Script) -> list[tuple[ast.expr, str]]:
    """Each use of a fluid name, with its dotted name. `parl.layers` is reported as `paddle.fluid.layers`."""
    return [
        (node, re.sub(r"^parl(\.core\.fluid)?\.layers\b", "paddle.fluid.layers", name))
        for node in sorted(source.every(ast.Name | ast.Attribute), key=source.position)
        if within(name := source.name_of(node), *FLUID)
        and not isinstance(source.parents[node], ast.Attribute)
    ]
