"""parl-agents port."""

import itertools
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict

from parl_agents.cli.shell import Shell
from parl_agents.console import say
from parl_agents.files import user_path
from parl_agents.porting.lint.review import Finding, Review, review
from parl_agents.redaction import escape_controls


def main(words: Sequence[str], own_process: bool = True) -> int:
    patch = b""
    with Shell("port", words, own_process) as shell:
        add = shell.parser.add_argument
        add("path", help="a script, a notebook or a folder; it is neither run nor changed")
        add("--diff", action="store_true", help="print a patch for the mechanical changes, for `git apply`")
        add("--json", action="store_true", help="print the result as one JSON object")
        options = shell.parse()
        result = review(user_path(options.path))
        if options.json:
            extra = {"diff": result.patch.decode(errors="replace")} if options.diff else {}
            shell.show(json.dumps({"findings": list(map(asdict, result.findings)), **extra}))
        elif options.diff:
            patch = result.patch
            left = [found for found in result.findings if not found.patched]
            summary = f"The patch leaves {len(left)} of {len(result.findings)} findings."
            say("\n".join([*_listed(left), summary]))
        else:
            shell.show("\n".join([*_listed(result.findings), _summary(result)]))
    if patch and sys.stdout.isatty():
        print(escape_controls(patch.decode(errors="replace").replace("\r\n", "\n")), end="")
    elif patch:
        sys.stdout.buffer.write(patch)
        sys.stdout.buffer.flush()
    return shell.status


def _listed(findings: list[Finding]) -> list[str]:
    """A line for each finding. Consecutive findings with the same fix show it once."""
    lines = []
    for (fix, link), same in itertools.groupby(findings, lambda found: (found.fix, found.link)):
        for found in same:
            cell = f"cell {found.cell}:" if found.cell else ""
            lines.append(f"{found.file}:{cell}{found.line}: {found.problem}")
        lines.append(f"    Fix: {fix}{f' See {link}' if link else ''}")
    chinese_links = [found.chinese_link for found in findings if found.chinese_link]
    if chinese_links:  # once is enough, as both pages have the same anchors
        lines.append(f"    In Chinese: {chinese_links[-1]}")
    return lines


def _summary(result: Review) -> str:
    found = len(result.findings)
    patched = sum(finding.patched for finding in result.findings)
    findings = "finding" if found == 1 else "findings"
    files = "file" if result.files == 1 else "files"
    offer = f" --diff patches {patched}." if patched else ""
    return f"{found or 'No'} {findings} in {result.files:,} {files}.{offer}"
