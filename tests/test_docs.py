import ast
import json
import re

import pytest

from parl_agents import train
from parl_agents.algorithms import FOLDERS, config_class
from parl_agents.extras import MissingExtra
from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "models" / "README.md"])


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)
@pytest.mark.thorough
def test_the_snippets_of_a_page_run_in_order(page, workdir, no_curve):
    namespace = {"__name__": "snippets"}
    try:
        for number, code in enumerate(snippets(page), 1):
            exec(compile(code, f"{page.name} snippet {number}", "exec"), namespace)
    except MissingExtra as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def facts(page):
    """What a translation must share with its original: code, commands, anchors, figures and table rows."""
    text = page.read_text(encoding="utf-8")
    commands = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    return {
        "commands": [line.partition("#")[0].strip() for line in commands.splitlines()],
        "anchors": re.findall(r'<a id="(.*?)">', text),
        "headings": len(re.findall(r"^## ", text, re.MULTILINE)),
        "rows": len(re.findall(r"^\| ", text, re.MULTILINE)),
        "figures": sorted(re.findall(r"\d+\.\d+", text)),
        "code in tables": sorted(
            re.findall(r"`([^`]+)`", "".join(re.findall(r"^\| .*", text.replace(".zh-CN", ""), re.MULTILINE)))
        ),
    }


@pytest.mark.parametrize("name", ["README", "docs/install", "docs/environments", "docs/choosing"])
def test_a_chinese_page_keeps_step(name):
    assert facts(ROOT / f"{name}.zh-CN.md") == facts(ROOT / f"{name}.md")


def test_the_chinese_porting_guide_has_every_trap_with_its_code():
    pages = [ROOT / "docs" / name for name in ("porting.md", "porting.zh-CN.md")]
    english, chinese = (
        {
            row[1]: set(re.findall(r"`([^`]+)`", row[2]))
            for row in re.finditer(r'<a id="(.*?)">(.*)', page.read_text("utf-8"))
        }
        for page in pages
    )
    assert len(english) > 30 and chinese == english
    assert facts(pages[0])["commands"] == facts(pages[1])["commands"]


def test_both_tutorials_have_the_same_code_and_were_saved_with_their_outputs():
    programs = []
    for name in ("tutorial.ipynb", "tutorial.zh-CN.ipynb"):
        cells = json.loads((ROOT / "docs" / name).read_text("utf-8"))["cells"]
        code = [cell for cell in cells if cell["cell_type"] == "code"]
        assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
        programs.append(
            [cell["cell_type"] == "code" and ast.dump(ast.parse("".join(cell["source"]))) for cell in cells]
        )
    assert programs[0] == programs[1]


def test_the_docstring_of_train_explains_every_setting():
    settings = {name for algo in FOLDERS for name in config_class(algo).settings()} - {"env"}
    assert {name for name in settings if f"`{name}`" not in train.__doc__} == set()
