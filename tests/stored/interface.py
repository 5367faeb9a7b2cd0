"""The stable names, their arguments and the flags. `python -m tests.stored.interface VERSION` stores them."""

import inspect
import io
import json
import pkgutil
import re
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

from parl_agents.cli import main

HERE = Path(__file__).parent
REFERENCE = HERE.parents[1] / "docs" / "api.md"
KINDS = ["/", "", "*", ":", "**"]  # in the order of inspect.Parameter's; ":" is keyword-only


def entries():
    """The names in the reference, each with the text of its options."""
    return dict(re.findall(r"^::: (\S+)\n((?: +.+\n)*)", REFERENCE.read_text("utf-8"), re.MULTILINE))


def stable_names():
    """With their members. A class that lists none shows all of its own."""
    names = []
    for name, options in entries().items():
        found = pkgutil.resolve_name(name)
        if listed := re.search(r"members: \[(.*)\]", options):
            members = re.findall(r"\w+", listed[1])
        else:
            own = [*vars(found), *inspect.get_annotations(found)] if type(found) is type else []
            members = [key for key in dict.fromkeys(own) if key[0] != "_"]
        names += [name, *(f"{name}.{member}" for member in members)]
    return names


def signature(name):
    """Each parameter behind the mark of its kind, with "=" if it has a default."""
    owner, _, last = name.rpartition(".")
    owner = pkgutil.resolve_name(owner)
    if inspect.isclass(owner) and not hasattr(owner, last):  # an instance's attribute
        assert any(
            re.search(rf"(self\.|    ){last}\b", inspect.getsource(kind)) for kind in owner.__mro__[:-1]
        ), name
        return []
    found = getattr(owner, last)
    is_ours = getattr(found, "__module__", "").startswith("parl_agents")
    is_built_for_you = "merge_init_into_class: false" in entries().get(name, "")
    if is_built_for_you or not (is_ours and callable(found)):
        return []
    with suppress(ValueError):  # an exception class
        parameters = inspect.signature(found).parameters.values()
        return [f"{KINDS[p.kind]}{p.name}{'=' * (p.default is not p.empty)}" for p in parameters]
    return []


def flags(*command):
    """For the command and each one under it, the flags that its help names."""
    with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        main([*command, "--help"])
    usage = printed.getvalue()
    heads = re.findall(r"^  (-\S+(?: \S+)*)", usage, re.MULTILINE)
    found = {" ".join(command): sorted({flag for head in heads for flag in re.findall(r"--[\w-]+", head)})}
    for under in re.findall(r"\{([\w,]+)\}\s+\.\.\.", usage)[:1]:
        for name in under.split(","):
            found |= flags(*command, name)
    return found


def store(version, names):
    groups = {"names": {name: signature(name) for name in names}, "flags": flags()}
    lines = {
        group: ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in items.items())
        for group, items in groups.items()
    }
    with (HERE / f"interface-{version}.json").open("x") as file:
        file.write("{" + ",\n".join(f'"{group}": {{\n{text}\n}}' for group, text in lines.items()) + "}\n")


if __name__ == "__main__":
    store(sys.argv[1], stable_names())
