"""The manual's links lead somewhere, and its commands are ones that `emplan` takes."""

import os
import re
import shlex
from pathlib import Path

import pytest
from typer.core import TyperCommand

from emplan_ros.core.faults import Code

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page, monkeypatch):
    """Each one's words after `emplan`. A mention in the text may be partial, so it only asks for help."""
    for language, block in FENCED.findall(page.read_text(encoding="utf-8")):
        for line in block.replace("\\\n", " ").splitlines() if language in ("sh", "bash") else ():
            if variable := re.fullmatch(r'(\w+)="(.*)"', line):
                monkeypatch.setenv(*variable.groups())
            words = shlex.split(os.path.expandvars(line), comments=True)
            if words[:1] == ["emplan"]:
                yield words[1:]
    for mention in re.findall(r"`emplan ([^`]+)`", prose(page)):
        yield [*shlex.split(mention), "--help", "--help"]  # a last option takes the first for its value


@each_page
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_commands_parse(page, emplan, monkeypatch, capsys):
    monkeypatch.setattr(TyperCommand, "invoke", lambda *_: None)
    for words in commands(page, monkeypatch):
        assert emplan(*words) == 0, f"emplan {shlex.join(words)}\n{capsys.readouterr().err}"


def test_every_fault_code_is_explained():
    manual = "".join((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("ros.md", "sensors.md"))
    assert [code for code in Code if f"`{code}`" not in manual] == []
