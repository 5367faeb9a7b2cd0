"""Bridges for what cannot be patched, such as `assert` and `float`: edits to the user's syntax trees.

They exist in memory only, keep every line number, and call the functions in helpers.py.
"""

import ast
from pathlib import Path
from types import CodeType
from typing import Any

from parl_agents.porting import dialect
from parl_agents.porting.launch import old_paddle
from parl_agents.porting.sources import Script, Unit, imported, within

HELPERS = "__parl_agents_bridges__"  # its name among the builtins
_NOTED_IMPORTS = {"parl": "import-parl", "parl.env": "parl-env", "gym": "import-gym"}
_NOTED_IMPORTS |= dict.fromkeys(dialect.FLUID, "unused-fluid")
_COMPILERS = ("jit", "njit", "vectorize", "guvectorize", "to_static")  # these cannot compile our helpers
_TAKE_SHAPES = ("numpy.zeros", "numpy.ones", "numpy.empty", "numpy.full")
_TAKE_SEQUENCES = ("math.prod", "math.fsum", "math.dist", "math.sumprod")


def compiled(file: str) -> CodeType:
    tree: Any = compile(Path(file).read_bytes(), file, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    return compile(rewritten(tree, Script(Path(file), [Unit("", tree)])), file, "exec", dont_inherit=True)


def rewritten(tree: ast.Module, source: Script) -> ast.Module:
    return ast.fix_missing_locations(_Rewriter(source).visit(tree))


def _helper(name: str, at: ast.AST, *arguments: Any) -> ast.Call:
    function = ast.Attribute(ast.Name(HELPERS, ast.Load()), name, ast.Load())
    values = [value if isinstance(value, ast.expr) else ast.Constant(value) for value in arguments]
    return ast.copy_location(ast.Call(function, values, []), at)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, source: Script) -> None:
        self._source = source

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> Any:
        keys = [key for root, key in _NOTED_IMPORTS.items() if any(within(n, root) for n in imported(node))]
        if self._source.imports_any("parl_agents.compat"):
            keys = [key for key in keys if key != "import-parl"]
        if old_paddle.is_chosen or self._source.uses(*dialect.FLUID):
            keys = ["fluid" if key == "unused-fluid" else key for key in keys]
        return [node, *(ast.copy_location(ast.Expr(_helper("note", node, key)), node) for key in keys)]

    visit_ImportFrom = visit_Import

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        is_compiled = any(dialect.last_name(decorator) in _COMPILERS for decorator in node.decorator_list)
        return node if is_compiled else self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> Any:
        if dialect.is_version_check(self._source, node):
            node.test = _helper("version_check", node, node.test, True)
        for call in list(ast.walk(node.test)) if _mentions_int(node.test) else []:
            is_check = isinstance(call, ast.Call) and getattr(call.func, "id", "") in ("isinstance", "type")
            if isinstance(call, ast.Call) and is_check and call.args:
                call.args[0] = _helper("integer", call, call.args[0])
        return self.generic_visit(node)

    def visit_If(self, node: ast.If) -> Any:
        if dialect.is_version_check(self._source, node):
            node.test = _helper("version_check", node, node.test, False)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        if dialect.starts_xparl(node):
            node.args[0] = _helper("no_command", node, node.args[0])
            return node
        self.generic_visit(node)
        name = self._source.name_of(node.func)
        if name == "numpy.array":
            node.func = ast.copy_location(_helper("array", node).func, node)
        elif name in _TAKE_SHAPES and node.args and not isinstance(node.args[0], ast.Starred):
            node.args[0] = _helper("shape", node, node.args[0])
        elif getattr(node.func, "id", "") in ("float", "int") or (
            name.startswith("math.") and name not in _TAKE_SEQUENCES
        ):
            node.args = [
                part if isinstance(part, ast.Constant | ast.Starred) else _helper("number", part, part)
                for part in node.args
            ]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        text = node.left.value if isinstance(node.left, ast.Constant) else None
        if isinstance(node.op, ast.Mod) and isinstance(text, str):
            return _helper("formatted", node, node.left, node.right)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        is_key = isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str)
        if isinstance(node.ctx, ast.Store) and not is_key and not isinstance(node.slice, ast.Slice):
            node.value = _helper("assignable", node, node.value)
        return node


def _mentions_int(test: ast.expr) -> bool:
    """Whether a test names `int` but no NumPy integer type. One that names both needs no help."""
    names = {dialect.last_name(node) for node in ast.walk(test)}
    return "int" in names and not names & {"integer", "int32", "int64"}
