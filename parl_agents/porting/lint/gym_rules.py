"""Rules that find the traps of gym in source code.

The move to Gymnasium is patched whole or not at all, since half of it would break the other half.
"""

import ast
import importlib.util
import re
from collections.abc import Iterator
from typing import Any

from gymnasium import registry

from parl_agents.porting import dialect
from parl_agents.porting.dialect import is_call_of, is_first, last_name, unpacked
from parl_agents.porting.lint.program import Edit, Hit, Program
from parl_agents.porting.renamed import WRAPPERS, in_words, successor
from parl_agents.porting.sources import Script, imported, within

_DROPPED = ("CompatWrapper", "is_gym_version_ge")
_ENV = re.compile(r"(^|_)(env|environment)s?\d*(_|$)|Env$", re.IGNORECASE)
_GONE = [f"wrappers.{name}" for name in WRAPPERS] + ["envs.classic_control.rendering", "vector.make"]
_ATARI = re.compile(r"ALE/\w+-v5|[A-Z][A-Za-z]+(-ram)?(NoFrameskip|Deterministic)-v[04]")
# These are independent of the move to Gymnasium: they neither block its patch nor wait for it.
_SEPARATE = {"render", "retired-id", "atari-id"}


def gym_hits(program: Program) -> list[Hit]:
    if not program.imports_any("gym", "gymnasium", "parl.env"):
        return []  # a simulator of the user's own keeps whatever API it has
    reader = _Reader(program)
    hits = [hit for source in program.sources for rule in reader.rules for hit in rule(source)]
    if any(not hit.edits and hit.key not in _SEPARATE for hit in hits) or not reader.has_stock_envs:
        for hit in hits:
            if hit.key not in _SEPARATE:
                hit.edits = []
    return hits


class _Reader:
    """Works out which API a program's environments have, and holds the rules that depend on that."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._on_gym = program.imports_any("gym", "parl.env")
        self._old_classes = {kind for _, kind in program.every(ast.ClassDef) if _is_old_class(kind)}
        calls = program.every(ast.Call)
        self._made = [(s, c) for s, c in calls if s.name_of(c.func) in ("gym.make", "gymnasium.make")]
        self._has_own_api = bool(self._old_classes) or any(
            self._is_foreign(source, node) for source, node in program.every(ast.Assign)
        )
        ids = [source.value_of(call.args[0]) for source, call in self._made if call.args]
        known = all(_is_known(node.value) for node in ids if isinstance(node, ast.Constant))
        self.has_stock_envs = known and not self._has_own_api
        if any(last_name(call) == "CompatWrapper" for _, call in calls):
            self._is_old = True
        elif self._on_gym:
            self._is_old = dialect.gym_version(program.sources) != dialect.LAST_GYM
        else:
            takes_four = any(len(unpacked(s, c)) == 4 for s, c in calls if self._is_step(c))
            self._is_old = takes_four and not self._has_own_api
        self._stepped = {
            last_name(c.func.value) for s, c in calls if self._is_step(c) and len(unpacked(s, c)) > 3
        }
        self._draws = any(word.arg == "render_mode" for _, word in program.every(ast.keyword))
        self.rules = [self._imports, self._classes, self._calls, self._attributes, self._ids]

    @staticmethod
    def _is_step(call: ast.Call) -> bool:
        return is_call_of(call, "step") and len(call.args) + len(call.keywords) == 1

    def _is_foreign(self, source: Script, assignment: ast.Assign) -> bool:
        """Whether an environment comes from another library, whose API is unknown."""
        call = assignment.value
        name = source.name_of(call.func) if isinstance(call, ast.Call) else ""
        ours = [part for other in self._program.sources for part in other.path.with_suffix("").parts[-2:]]
        is_env = re.search(r"(^|_)envs?$", last_name(assignment.targets[0]))
        return bool(name and is_env) and not within(name, "gym", "gymnasium", "parl", "parl_agents", *ours)

    def _is_env(self, node: ast.expr) -> bool:
        name = last_name(node)
        return name not in ("self", "super") and (bool(_ENV.search(name)) or name in self._stepped)

    def _imports(self, source: Script) -> Iterator[Hit]:
        for node in source.imports:
            names = imported(node)
            if any(within(name, "gym") for name in names):
                yield Hit("import-gym", source, node, _renaming(source, node))
            if any(within(name, "parl.env") for name in names):
                dropped = all(name.rpartition(".")[2] in _DROPPED for name in names)
                yield Hit("parl-env", source, node, [Edit(node, None)] if dropped else [])
            if any(within(name.partition(".")[2], *_GONE) and name.startswith("gym") for name in names):
                yield Hit("old-gym-name", source, node)

    def _classes(self, source: Script) -> Iterator[Hit]:
        for kind in self._old_classes.intersection(source.every(ast.ClassDef)):
            if any(within(source.name_of(base), "gym", "gymnasium") for base in kind.bases):
                yield Hit("old-env-class", source, kind)

    def _calls(self, source: Script) -> Iterator[Hit]:
        for call in source.every(ast.Call):
            name, parent = source.name_of(call.func), source.parents[call]
            if name.startswith("parl.env") and last_name(call) == "CompatWrapper" and call.args:
                target = ast.unparse(parent.targets[0]) if isinstance(parent, ast.Assign) else None
                same = target == ast.unparse(call.args[0])
                edit = Edit(parent, None) if same else Edit(call, "{}", call.args[0])
                yield Hit("compat-wrapper", source, call, [edit])
            elif name.startswith("parl.env") and last_name(call) == "is_gym_version_ge":
                match parent:
                    case ast.BoolOp(ast.And(), [first, second]) if first is call:
                        edit = Edit(parent, "{}", second)
                    case _:
                        edit = Edit(call, "True")
                yield Hit("parl-env", source, call, [edit])
            elif name.startswith("parl.env"):
                yield Hit("parl-env", source, call)
            elif isinstance(call.func, ast.Attribute) and not name and self._is_env(call.func.value):
                yield from self._env_call(source, call, call.func.attr, parent)

    def _env_call(self, source: Script, call: Any, method: str, parent: Any) -> Iterator[Hit]:
        is_statement = isinstance(parent, ast.Expr)
        if method == "seed" and (self._is_old or not self._has_own_api):
            edits = [
                Edit(call.func, "{}.reset", call.func.value),
                *(Edit(a, "seed={}", a) for a in call.args),
            ]
            yield Hit("seed", source, call, edits if is_statement and len(call.args) < 2 else [])
        elif method == "render" and not self._has_own_api and (call.args or call.keywords or not self._draws):
            if self._on_gym or call.args or call.keywords:
                yield Hit("render", source, call)
        elif method == "step" and self._is_old and self._is_step(call) and not is_statement:
            parts = unpacked(source, call)
            if len(parts) == 4 or (self._on_gym and not parts):
                yield Hit("step", source, call, _split_done(source, parent, parts))
        elif method == "reset" and not is_statement and self._gives_obs_alone(source, call, parent):
            target = (
                parent.targets[0] if isinstance(parent, ast.Assign) and len(parent.targets) == 1 else None
            )
            is_free = not any(n.id == "_" and isinstance(n.ctx, ast.Load) for n in source.every(ast.Name))
            is_name = isinstance(target, ast.Name | ast.Attribute)
            edit = Edit(target, "{}, _", target) if is_name and is_free else Edit(call, "{}[0]", call)
            asks_for_info = any(word.arg == "return_info" for word in call.keywords)
            yield Hit("reset", source, call, [] if asks_for_info else [edit])

    def _gives_obs_alone(self, source: Script, call: ast.Call, parent: Any) -> bool:
        """Whether the code takes the result for the observation."""
        parts = unpacked(source, call)
        if len(parts) == 2 and re.search("^_+$|info", last_name(parts[1])):
            return False
        if self._is_old and (self._on_gym or not is_first(parent)):
            return True
        target = parent.targets[0] if isinstance(parent, ast.Assign) else None
        if self._has_own_api or not (
            isinstance(target, ast.Name) and re.fullmatch(r"obs\w*|state|s", target.id)
        ):
            return False
        return not any(is_first(n) and last_name(n.value) == target.id for n in source.every(ast.Subscript))

    def _attributes(self, source: Script) -> Iterator[Hit]:
        for node in source.every(ast.Attribute):
            name, parent = source.name_of(node), source.parents[node]
            if (name.startswith("gym") and name.partition(".")[2] in _GONE) or (
                node.attr in ("randint", "rand", "randn") and last_name(node.value) == "np_random"
            ):
                yield Hit("old-gym-name", source, node)
            elif node.attr == "_max_episode_steps" and self._on_gym and self._is_env(node.value):
                edit = Edit(node, "{}.spec.max_episode_steps", node.value)
                is_read = isinstance(node.ctx, ast.Load)
                yield Hit("wrapper-attribute", source, node, [edit] if is_read else [])
            elif node.attr == "n" and last_name(node.value).endswith("_space") and self._asserted_int(parent):
                yield Hit("numpy-integer", source, node, [Edit(node, "int({})", node)])

    def _asserted_int(self, parent: ast.AST) -> bool:
        """Whether the size is kept or passed on, in a program that asserts some size to be an int."""
        checks = [ast.unparse(node.test) for _, node in self._program.every(ast.Assert)]
        is_kept = isinstance(parent, ast.Assign | ast.Call | ast.keyword) and last_name(parent) != "int"
        return is_kept and any(
            re.search(r"isinstance\(\S*(dim|num|act|n)\S*, int\)", text) for text in checks
        )

    def _ids(self, source: Script) -> Iterator[Hit]:
        for node in source.every(ast.Constant):
            if not (isinstance(node.value, str) and re.fullmatch(r"[\w/-]+-v\d", node.value)):
                continue
            if _is_atari(node.value) and self._made and not self._program.imports_any("ale_py"):
                yield Hit("atari-id", source, node)
            if nearest := successor(node.value):
                new, arguments = nearest
                edit = Edit(node, source.text_of(node).replace(node.value, new))
                detail = in_words(node.value, new, arguments)
                yield Hit("retired-id", source, node, [] if arguments else [edit], detail)


def _is_known(env_id: Any) -> bool:
    return isinstance(env_id, str) and (env_id in registry or _is_atari(env_id) or bool(successor(env_id)))


def _is_atari(env_id: str) -> bool:
    if importlib.util.find_spec("ale_py"):
        importlib.import_module("ale_py")
    return bool(_ATARI.fullmatch(env_id)) or "ale_py" in str(getattr(registry.get(env_id), "entry_point", ""))


def _is_old_class(kind: ast.ClassDef) -> bool:
    """Whether a class has gym's old API: `step` returns four values, or `reset` takes no seed."""
    methods = {node.name.lstrip("_"): node for node in kind.body if isinstance(node, ast.FunctionDef)}
    sizes = {
        len(node.value.elts)
        for node in (ast.walk(methods["step"]) if "step" in methods else ())
        if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple)
    }
    is_env = "step" in methods or any(re.search("Env$|Wrapper$", last_name(base)) for base in kind.bases)
    reset = methods["reset"].args if is_env and "reset" in methods else None
    unseeded = reset and not reset.kwarg and "seed" not in [a.arg for a in reset.args + reset.kwonlyargs]
    return 4 in sizes or bool(unseeded and 5 not in sizes)


def _renaming(source: Script, node: Any) -> list[Edit]:
    if isinstance(node, ast.ImportFrom):
        return [Edit(node, re.sub(r"\bgym\b", "gymnasium", source.text_of(node), count=1))]
    return [
        Edit(alias, f"gymnasium{alias.name[3:]} as {alias.asname}" if alias.asname else "gymnasium as gym")
        for alias in node.names
        if within(alias.name, "gym")
    ]


def _split_done(source: Script, statement: Any, parts: list[ast.expr]) -> list[Edit]:
    """Edits that unpack `terminated, truncated` in place of `done`, and then compute `done` from them."""
    if len(parts) != 4:
        return []
    done = parts[2]
    if last_name(done) == "_":
        return [Edit(done, "_, _")]
    taken = {node.id for node in source.every(ast.Name)} | {node.arg for node in source.every(ast.arg)}
    for first, second in [("terminated", "truncated"), ("env_terminated", "env_truncated")]:
        if first not in taken and second not in taken:
            return [
                Edit(done, f"{first}, {second}"),
                Edit(statement, f"{{}} = {first} or {second}", done, place="after"),
            ]
    return []
