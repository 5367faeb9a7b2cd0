"""Rules that find the traps of PARL, Paddle and NumPy in source code."""

import ast
import importlib.metadata
import re
from collections.abc import Iterator
from typing import Any

from parl_agents.porting import dialect
from parl_agents.porting.dialect import is_call_of, is_first, last_name
from parl_agents.porting.lint import fluid_rules
from parl_agents.porting.lint.program import Edit, Hit, Program, follows_compat
from parl_agents.porting.renamed import NAMES, in_words
from parl_agents.porting.sources import Script, imported, within

COMPAT = "from parl_agents.compat import parl"
_BY_NAME = {
    "parl.utils.logger.set_dir": "set-dir",
    "parl.connect": "xparl",
    "parl.remote_class": "xparl",
    "paddle.io.DataLoader.from_generator": "from-generator",
}
_REDUCTIONS = ("argmax", "argmin", "mean", "sum", "max", "min", "std", "norm")
_COMPARISONS = {ast.Eq: "__eq__", ast.NotEq: "__ne__", ast.Lt: "__lt__", ast.LtE: "__le__"}
_COMPARISONS |= {ast.Gt: "__gt__", ast.GtE: "__ge__"}


def torch_backend(program: Program, source: Script) -> Iterator[Hit]:
    yield from (Hit("torch-backend", source, model) for model in dialect.torch_models(source))


def parl_import(program: Program, source: Script) -> Iterator[Hit]:
    plain = [node for node in source.imports if any(within(name, "parl") for name in imported(node))]
    plain.sort(key=source.position)
    if not plain or source in program.after_compat:
        return
    first = plain[0]
    if not follows_compat(source, first):
        alone = isinstance(first, ast.Import) and imported(first) == ["parl"] and not first.names[0].asname
        yield Hit("import-parl", source, first, [Edit(first, COMPAT, place="over" if alone else "before")])


def named_calls(program: Program, source: Script) -> Iterator[Hit]:
    for node in source.every(ast.Attribute | ast.Name):
        if key := _BY_NAME.get(name := source.name_of(node)):
            yield Hit(key, source, node)
        elif name == "paddle.load" and not program.imports_any("parl_agents"):
            yield Hit("pickle", source, node)
    for call in source.every(ast.Call):
        if dialect.starts_xparl(call):
            yield Hit("xparl", source, call)
        elif is_call_of(call, "restore") and re.search("agent", last_name(call.func.value), re.IGNORECASE):
            yield from (Hit(key, source, call) for key in ("restore", "pickle"))
        elif within(source.name_of(call.func), "parl.algorithms"):
            is_flagged = len(call.args) > 9 or any(
                w.arg in ("continuous_action", None) for w in call.keywords
            )
            if last_name(call) == "PPO" and not is_flagged and _has_gaussian_policy(program):
                yield Hit("old-ppo", source, call)
            for rate in (word.value for word in call.keywords if re.search("(^|_)lr$", word.arg or "")):
                if isinstance(rate, ast.Constant) and type(rate.value) is int:
                    yield Hit("integer-rate", source, rate, [Edit(rate, f"{rate.value}.0")])


def _has_gaussian_policy(program: Program) -> bool:
    return any(
        isinstance(node.value, ast.Tuple) and re.search("log_?std", last_name(node.value.elts[-1]))
        for _, node in program.every(ast.Return)
        if getattr(node.value, "elts", None)
    )


def removed_names(program: Program, source: Script) -> Iterator[Hit]:
    for node in source.every(ast.Attribute):
        module = source.name_of(node.value)
        if new := NAMES.get(module, {}).get(node.attr):
            text = new.replace(f"{module}.", "{}.")
            # The others need a new import or brackets as well, so they are left to the user.
            is_simple = new not in ("math", "-numpy.inf") and module != "collections"
            edits = [Edit(node, text, node.value)] if is_simple else []
            yield Hit("removed-name", source, node, edits, in_words(f"{module}.{node.attr}", new))
    for node in source.every(ast.ImportFrom):
        for name in [alias.name for alias in node.names if alias.name in NAMES.get(node.module, {})]:
            detail = in_words(f"{node.module}.{name}", NAMES[node.module][name])
            yield Hit("removed-name", source, node, detail=detail)
    for call in source.every(ast.Call):
        for value in (word.value for word in call.keywords if word.arg == "copy"):
            if source.name_of(call.func) == "numpy.array" and getattr(value, "value", None) is False:
                yield Hit("array-call", source, call, [Edit(value, "None")])


def version_checks(program: Program, source: Script) -> Iterator[Hit]:
    for node in source.every(ast.Assert | ast.If):
        stops_on = isinstance(node, ast.If)  # an `if` stops the script when true, an `assert` when false
        if dialect.is_version_check(source, node) and _outcome(source, node.test) is stops_on:
            yield Hit("version-check", source, node, [Edit(node, None)])


def _outcome(source: Script, test: ast.expr) -> bool | None:
    """The result of a simple version test with the installed packages, or None for any other test."""
    match test:
        case ast.Compare(left, [operator], [ast.Constant(str(text))]) if type(operator) in _COMPARISONS:
            subject, method = left, _COMPARISONS[type(operator)]
        case ast.Call(ast.Attribute(subject, "startswith"), [ast.Constant(str(text))]):
            method = "startswith"
        case _:
            return None
    package = dialect.versioned_package(source, subject)
    return getattr(_installed(package), method)(text) if package else None


def _installed(package: str) -> str:
    """The installed version. Gymnasium's stands in for gym's."""
    if package == "paddle":
        package = importlib.metadata.packages_distributions()["paddle"][0]
    return "2.2.1" if package == "parl" else importlib.metadata.version(package.replace("gym", "gymnasium"))


def zero_d(program: Program, source: Script) -> Iterator[Hit]:
    for node in filter(is_first, source.every(ast.Subscript)):
        array = source.value_of(node.value)
        if is_call_of(array, "numpy") and _is_single(source, array.func.value):
            tensor = array.func.value
            edit = Edit(node, "{}.item()", array.func.value if array is node.value else node.value)
            is_plain = array is not node.value or isinstance(tensor, ast.Name | ast.Call | ast.Attribute)
            yield Hit("zero-d", source, node, [edit if is_plain else Edit(node, "{}.item()", array)])


def _is_single(source: Script, tensor: Any) -> bool:
    """Whether a tensor looks 0-D: it is a reduction over all axes, or is named like a loss."""
    while is_call_of(tensor, "detach", "cpu", "clone"):
        tensor = tensor.func.value
    made = source.value_of(tensor)
    if isinstance(made, ast.Call) and last_name(made) in _REDUCTIONS:
        operands = len(made.args) - bool(source.name_of(made.func))
        return not operands and not made.keywords
    return bool(re.search("(loss|cost)$", last_name(tensor))) and "reduction" not in ast.dump(made)


def distributions(program: Program, source: Script) -> Iterator[Hit]:
    for call in source.every(ast.Call):
        if is_call_of(call, "sample", "entropy", "log_prob"):
            for home, made in _makers(program, source, call.func.value):
                if key := _distribution_trap(home, made, call.func.attr):
                    yield Hit(key, source, call)


def _makers(program: Program, source: Script, node: ast.expr) -> Iterator[tuple[Script, ast.Call]]:
    """The call that made a value, here or in a function that returns it, alone or in a tuple."""
    made, place = source.value_of(node), None
    if isinstance(made, ast.Name):
        made, place = _unpacked_from(source, made)
    if not isinstance(made, ast.Call):
        return
    if within(source.name_of(made.func), "paddle", "parl"):
        yield source, made
        return
    functions = program.every(ast.FunctionDef)
    # If no function has the called name, assume that a Layer is called, and look at `forward`.
    name = last_name(made) if any(each.name == last_name(made) for _, each in functions) else "forward"
    for home, function in functions:
        results = [each.value for each in ast.walk(function) if isinstance(each, ast.Return) and each.value]
        for result in results if function.name == name else ():
            parts = [result] if place is None else getattr(result, "elts", [])[place : place + 1]
            yield from ((home, value) for value in map(home.value_of, parts) if isinstance(value, ast.Call))


def _unpacked_from(source: Script, name: ast.Name) -> tuple[ast.expr, int | None]:
    """The last call above whose result was split into this name, and the name's place."""
    for call in sorted(source.every(ast.Call), key=source.position, reverse=True):
        targets = [getattr(target, "id", None) for target in dialect.unpacked(source, call)]
        if name.id in targets and source.position(call) < source.position(name):
            return call, targets.index(name.id)
    return name, None


def _distribution_trap(source: Script, made: ast.Call, method: str) -> str | None:
    kind, given = source.name_of(made.func), [*made.args, *(word.value for word in made.keywords)]
    if kind.startswith("parl.") and kind.endswith(".CategoricalDistribution"):
        return "sampling-id" if method == "sample" else None
    if not (kind.startswith("paddle.") and kind.endswith(".Categorical") and given):
        return None
    words = {last_name(given[0]), last_name(source.value_of(given[0]))}
    if any(re.search("logit|^log$|^log_", word) for word in words) and "softmax" not in words:
        return "categorical-logits" if method == "log_prob" else None
    are_probabilities = any(re.search("prob|softmax", word) for word in words)
    return "categorical-probs" if are_probabilities and method != "log_prob" else None


RULES = [
    fluid_rules.calls,
    fluid_rules.triad,
    torch_backend,
    parl_import,
    named_calls,
    removed_names,
    version_checks,
    zero_d,
    distributions,
]
