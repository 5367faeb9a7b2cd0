"""A program written against a release goes on working."""

import ast
import importlib
import inspect
import json
import pkgutil
import re

import pytest

from tests.stored import interface
from tests.support import ROOT

RELEASES = {
    file.stem: json.loads(file.read_text()) for file in sorted(interface.HERE.glob("interface-*.json"))
}
IN_WORDS = {"parl_agents.compat.parl"}  # the reference names it in a sentence
# The changelog says what takes the place of these.
WITHDRAWN = re.compile(r"parl_agents\.data\.formats\.(lerobot|minari|rlds|zarr)\.")


def misfits(before, now):
    """The parameters for which a call that worked before could fail, or mean something else."""
    lost = [
        parameter
        for place, parameter in enumerate(before)
        if not {parameter, f"{parameter}="} & set(now if parameter[0] in ":*" else now[place : place + 1])
    ]
    known = {parameter.rstrip("=") for parameter in before}
    return lost + [new for new in now if new not in known and new[-1] != "=" and new[0] != "*"]


def test_the_comparison_of_signatures_notices_a_break():
    a, b, later = "a", "b=", ":c="
    assert misfits([a, b], [f"{a}=", b, later]) == []
    assert misfits([a, b], [b, a]) == [a, b]
    assert misfits([a, b], [a, b[:-1]]) == [b]
    assert misfits([a], [a, later[:-1]]) == [later[:-1]]


@pytest.mark.parametrize("release", RELEASES)
def test_each_name_takes_the_arguments_that_it_took(release):
    names = {name: old for name, old in RELEASES[release]["names"].items() if not WITHDRAWN.match(name)}
    broken = {name: misfits(old, interface.signature(name)) for name, old in names.items()}
    assert {name: found for name, found in broken.items() if found} == {}


def test_each_command_has_the_flags_that_it_had():
    now = interface.flags()
    assert len(RELEASES) >= 2
    for release in RELEASES.values():
        for command, flags in release["flags"].items():
            assert set(flags) <= set(now[command]), command


def exported():
    for file in (ROOT / "parl_agents").rglob("*.py"):
        if re.search(r"^__all__", file.read_text("utf-8"), re.MULTILINE):
            module = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            yield from (f"{module}.{name}" for name in importlib.import_module(module).__all__)


def shown():
    for file in [
        *ROOT.glob("README*.md"),
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("docs/*.ipynb"),
        *ROOT.glob("examples/*.py"),
    ]:
        for line in re.findall(r"from parl_agents[\w.]* import \w+(?:, \w+)*", file.read_text("utf-8")):
            (node,) = ast.parse(line).body
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_reference_has_all_that_is_exported_or_shown():
    listed = [pkgutil.resolve_name(name) for name in interface.entries()]
    names = {*exported(), *shown()} - IN_WORDS
    assert len(names) > 50
    assert [name for name in names if not any(pkgutil.resolve_name(name) is item for item in listed)] == []


def test_each_function_and_class_in_the_reference_has_a_docstring():
    bare = []
    for name in interface.stable_names():
        owner, _, last = name.rpartition(".")
        found = getattr(pkgutil.resolve_name(owner), last, None)
        is_code = inspect.isroutine(found) or type(found) is type or isinstance(found, property)
        is_ours = getattr(found, "__module__", "parl_agents").startswith("parl_agents")
        bare += [name] * (is_code and is_ours and (not found.__doc__ or found.__doc__.startswith(f"{last}(")))
    assert bare == []
