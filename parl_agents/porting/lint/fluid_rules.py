"""Rules that find PARL 1.x and fluid calls, and give the replacement for each."""

import ast
from collections.abc import Iterator

from parl_agents.porting import dialect
from parl_agents.porting.dialect import is_call_of, last_name
from parl_agents.porting.lint.program import Edit, Hit, Program
from parl_agents.porting.lint.replacements import IMPORTS, METHODS, STOCK, replacement
from parl_agents.porting.sources import Script, imported, within


def calls(program: Program, source: Script) -> Iterator[Hit]:
    uses = dialect.fluid_calls(source)
    for use, name in uses:
        fix = replacement(name, source.parents[use], source)
        yield Hit("fluid", source, use, detail=f"It has `{source.text_of(use)}`.", fix=fix)
    for node in source.imports:
        old = [within(name, *dialect.FLUID) for name in imported(node)]
        if any(old) and (uses or node.names[0].name == "*"):
            yield Hit("fluid", source, node, fix=IMPORTS)
        elif any(old):
            yield Hit("unused-fluid", source, node, [Edit(node, None)] if all(old) else [])
    mapping = "parl.utils.action_mapping"
    places: list[ast.AST] = [node for node in source.imports if mapping in imported(node)]
    places += [call for call in source.every(ast.Call) if source.name_of(call.func) == mapping]
    for place in places:
        yield Hit(
            "fluid", source, place, detail="It has `action_mapping`, which is gone.", fix=replacement(mapping)
        )


def triad(program: Program, source: Script) -> Iterator[Hit]:
    """Find what else must change in a 1.x Model, Algorithm and Agent, such as `build_program`."""
    if not dialect.is_for_fluid(program.sources):
        return
    found: list[tuple[ast.AST, str]] = []
    found += [(node, node.name) for node in source.every(ast.FunctionDef) if node.name == "build_program"]
    found += [(node, "__init__") for node in _constructors_without_super(source)]
    found += [
        (node, node.attr)
        for node in source.every(ast.Attribute)
        if node.attr == "stop_gradient" and isinstance(node.ctx, ast.Store)
    ]
    for call in source.every(ast.Call):
        is_run = is_call_of(call, "run") and any(word.arg == "fetch_list" for word in call.keywords)
        is_stock = within(source.name_of(call.func), "parl.algorithms") and last_name(call) in STOCK
        if is_run or is_stock or is_call_of(call, "minimize", "sync_params_to"):
            found.append((call, last_name(call)))
    for node, name in found:
        yield Hit("fluid", source, node, detail=f"It has `{name}`.", fix=(METHODS | STOCK)[name])


def _constructors_without_super(source: Script) -> Iterator[ast.FunctionDef]:
    models = [kind for kind in source.every(ast.ClassDef) if "parl.Model" in map(source.name_of, kind.bases)]
    for method in (part for kind in models for part in kind.body if isinstance(part, ast.FunctionDef)):
        if method.name == "__init__" and not any(is_call_of(node, "__init__") for node in ast.walk(method)):
            yield method
