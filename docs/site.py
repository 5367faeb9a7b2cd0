"""MkDocs hooks that build the site from the repository's files.

Links in the pages are relative to the repository, so that they work there too. These hooks turn the READMEs,
the changelog, the notebooks and each linked source file into pages, and point the links at those.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
OUTSIDE = {"README.md": "index.md", "README.zh-CN.md": "index.zh-CN.md", "CHANGELOG.md": "changelog.md"}
LINK = re.compile(r'(```.*?```|`[^`\n]*`)|(\]\(|src=")(?!http|data:|#)([^)"#]+)', re.DOTALL)


class MarkStable(griffe.Extension):
    """Label every entry of the reference as stable, as a reader who comes by search skips the preface."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        obj.labels.add("stable")


def on_files(files: Any, config: Any) -> None:
    linked: set[Path] = set()
    for page in [*(ROOT / name for name in OUTSIDE), *DOCS.glob("*.md"), *DOCS.glob("*.ipynb")]:
        text = "\n\n".join(_cells(page)) if page.suffix == ".ipynb" else page.read_text("utf-8")
        if original := files.get_file_from_path(_address(page)):
            files.remove(original)
        files.append(File.generated(config, _address(page), content=_relinked(text, page.parent, linked)))
    for path in linked:
        if _address(path).startswith("source/"):
            files.append(File.generated(config, _address(path), content=_listing(path)))


def _address(path: Path) -> str:
    """The path of a file's page within the site."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix().replace(".ipynb", ".md")
    name = path.relative_to(ROOT).as_posix()
    return OUTSIDE.get(name, f"source/{name}.md")


def _relinked(text: str, folder: Path, linked: set[Path]) -> str:
    """Point a page's links at the site's pages, and add their targets to `linked`."""

    def replace(match: re.Match[str]) -> str:
        if match[1]:  # code
            return match[1]
        target = (folder / match[3]).resolve(strict=True)
        linked.add(target)
        return match[2] + _address(target)

    return LINK.sub(replace, text)


def _listing(path: Path) -> str:
    """A page that shows a source file, or the files of a folder."""
    parts = [f"---\nsearch:\n  exclude: true\n---\n# `{path.relative_to(ROOT).as_posix()}`"]
    for file in sorted(path.glob("[!_]*.*")) if path.is_dir() else [path]:
        if path.is_dir():
            parts.append(f"## `{file.name}`")
        parts.append(f"````{file.suffix[1:] or 'text'}\n{file.read_text('utf-8')}````")
    return "\n\n".join(parts)


def _cells(notebook: Path) -> Iterator[str]:
    """A notebook's cells as Markdown, with the outputs that it was saved with."""
    for cell in json.loads(notebook.read_text("utf-8"))["cells"]:
        source = "".join(cell["source"])
        yield source if cell["cell_type"] == "markdown" else f"```python\n{source}\n```"
        for output in cell.get("outputs", []):
            data = {kind: "".join(lines) for kind, lines in output.get("data", {}).items()}
            if picture := next((kind for kind in data if kind.startswith("image/")), None):
                yield f'<img alt="What the cell shows" src="data:{picture};base64,{data[picture].strip()}">'
            else:
                text = data.get("text/plain") or "".join(output.get("text", []))
                yield data.get("text/html") or f"```text\n{text.rstrip()}\n```"
