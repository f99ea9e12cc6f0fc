"""The manual's code, and the docstrings' examples, run as written."""

import ast
import doctest
import importlib
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gramsmith as gs

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MODULES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "src").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(page):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, code) for language, code in found if language in ("python", "console")]


def run_commands(block):
    """Run the lines that use gramsmith. The others install it or show its output."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in re.findall(r"^\$ (.*)$", block.replace("\\\n", " "), re.MULTILINE):
        if re.search(r"(^|\| )gramsmith ", command):
            done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=name_of)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "manual"}
    for language, code in blocks_of(page):
        if language == "python":
            exec(compile(code, name_of(page), "exec"), namespace)
        else:
            run_commands(code)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)\s]*\)", re.sub(r"`[^`\n]*`", "", prose))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("module", MODULES)
def test_docstring_examples(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(
        importlib.import_module(module), optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    assert outcome.attempted > 0 and outcome.failed == 0


PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (gs, gs.estimators, gs.sdp)
    for name in module.__all__
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_api_site_shows_each_public_name_with_its_true_defaults(name):
    assert any(f"::: {name}\n" in page.read_text(encoding="utf-8") for page in PAGES)
    # By numpydoc's convention, the site takes the first of a set of choices for the default.
    parameters = inspect.getdoc(PUBLIC[name]).partition("Parameters\n---")[2].partition("\n\n")[0]
    for keyword, first in re.findall(r"^(\w+) : \{([^,]+),", parameters, re.MULTILINE):
        assert inspect.signature(PUBLIC[name]).parameters[keyword].default in (
            ast.literal_eval(first),
            inspect.Parameter.empty,
        ), keyword
