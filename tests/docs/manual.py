"""The manual's pages, and their parts."""

import re
from typing import NamedTuple

from tests.project import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


class Block(NamedTuple):
    language: str
    name: str | None
    """The file that its first line names."""
    text: str

    @property
    def is_run(self):
        return self.language in ("sh", "python") and not self.name


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    return [
        Block(language, (name := re.match(r"# (\S+\.(yaml|py))\n", text)) and name[1], text)
        for language, text in _FENCED.findall(text_of(page))
    ]


def prose(page):
    return _FENCED.sub("", text_of(page))
