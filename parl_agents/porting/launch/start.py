"""Installing the bridges: for a script, a notebook, and the processes that they start."""

import ast
import builtins
import multiprocessing.spawn
import os
import sys
import traceback
import warnings
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from parl_agents.errors import InputError
from parl_agents.notebook import ipython_shell
from parl_agents.porting import dialect, notes
from parl_agents.porting.launch import helpers, imports, names, old_paddle, rewrite
from parl_agents.porting.old_gym import generation
from parl_agents.porting.sources import Script, Unit, Unreadable, reachable, read


def enable(gym: str | None = None) -> None:
    """Let old PARL code run in this process from here on. In a notebook, call it in a cell of its own.

    Args:
        gym: The gym release that the code was written for, such as "0.18" or "0.26". By default it is
            detected from each cell of a notebook, or from the calling script.
    """
    shell = ipython_shell()
    generation.choose(gym)
    install()
    if shell and not any(isinstance(other, _Cells) for other in shell.ast_transformers):
        shell.ast_transformers.append(_Cells())
    elif not shell and (caller := Path(notes.place()[0])).is_file():
        _detect_dialect(read(caller), caller.parent)


def run(script: str, arguments: list[str], gym: str | None) -> int:
    """Run a script in this process, as `python script arguments` would, and return its exit status."""
    path = Path(os.path.abspath(script))
    if not path.is_file():
        raise InputError(f"{script} is not a file; name the script that you would give to python")
    if path.suffix == ".ipynb":
        raise InputError(
            "in a notebook, run `import parl_agents.porting; parl_agents.porting.enable()` as the first cell"
        )
    generation.choose(gym)
    folder = path.resolve().parent
    install()
    with suppress(Unreadable):  # compiling it gives Python's own message
        _detect_dialect(read(path), folder)
    sys.argv[:] = [script, *arguments]
    sys.path[0] = str(folder)
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=str(path), __loader__=SourceFileLoader("__main__", str(path)))
    try:
        exec(rewrite.compiled(str(path)), vars(main))
    except notes.CannotBridge:
        raise
    except (Exception, KeyboardInterrupt) as error:
        _print_traceback(error)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def install() -> None:
    if hasattr(builtins, rewrite.HELPERS):
        return
    setattr(builtins, rewrite.HELPERS, helpers)
    warnings.filterwarnings("ignore", message="No ccache found")
    names.install()
    imports.install()
    prepare = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: _for_child(prepare(name))


class Inheritance:
    """Unpickling this object in another process installs the same bridges there."""

    def __reduce__(self) -> Any:
        return _inherit, (generation.current.version, old_paddle.is_chosen)


def _inherit(gym: str, is_for_fluid: bool) -> None:
    generation.choose(gym)
    install()
    if is_for_fluid:
        old_paddle.choose([])


def _for_child(data: dict[str, Any]) -> dict[str, Any]:
    """Make a spawned process load the script by name. Loading it by path would bypass our importer."""
    path = data.get("init_main_from_path", "")
    stem = Path(path).stem
    if path.endswith(".py") and stem and "." not in stem:
        data["init_main_from_name"] = stem
    return data | {"bridges": Inheritance()}


def _detect_dialect(first: Script, folder: Path) -> None:
    """Choose the gym API and the PARL backend from the script and the modules that it imports."""
    # A script may reach its modules through PYTHONPATH, or by adding the folder above it to the path.
    others = [Path(entry) for entry in sys.path if notes.is_users(os.path.join(entry, "module.py"))]
    sources = reachable(first, [folder, *others, folder.parent])
    generation.suggest(dialect.gym_version(sources))
    if dialect.is_for_fluid(sources):
        old_paddle.choose(sources)
    for source in sources:
        for model in dialect.torch_models(source):
            raise notes.CannotBridge("torch-backend", str(source.path), model.lineno)


class _Cells:
    """IPython passes each cell's tree through `visit` before it runs it."""

    def __init__(self) -> None:
        self._imports: list[ast.stmt] = []  # from earlier cells, to resolve the names in this one

    def visit(self, tree: ast.Module) -> ast.Module:
        earlier = Unit("", ast.Module(list(self._imports), []))
        cell = Script(Path.cwd() / "cell", [Unit("", tree)])
        self._imports += cell.imports
        sources = reachable(cell, [Path.cwd()])
        generation.suggest(dialect.gym_version(sources))
        so_far = Script(cell.path, [earlier, *cell.units])
        # A cell of imports alone may already bind PARL's algorithms, so the backend must be chosen by then.
        has_fluid_imports = so_far.imports_any("parl.layers") and not so_far.imports_any("paddle.nn")
        if has_fluid_imports or dialect.is_for_fluid([so_far, *sources[1:]]):
            old_paddle.choose([])
        return rewrite.rewritten(tree, so_far)


def _print_traceback(error: BaseException) -> None:
    """Print the traceback as Python would, without the launcher's own frames."""
    report = traceback.TracebackException.from_exception(error)
    part: Any = report
    while part:
        part.stack[:] = [frame for frame in part.stack if not _is_machinery(frame.filename)]
        part = part.__cause__ or part.__context__
    print("".join(report.format()), end="", file=sys.stderr)


def _is_machinery(file: str) -> bool:
    return file.startswith((os.path.dirname(os.path.dirname(__file__)), "<frozen importlib"))
