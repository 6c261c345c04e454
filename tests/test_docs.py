"""The Python blocks of each page run, in order and in one namespace."""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import pytest
import sklearn

import pyprep

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python[ \t]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def blocks(text):
    """Each block's source, padded so that a traceback gives the page's line numbers."""
    return [
        "\n" * text.count("\n", 0, match.start(2)) + textwrap.dedent(match[2])
        for match in BLOCK.finditer(text)
    ]


PAGES = {
    page: sources
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (sources := blocks(page.read_text(encoding="utf-8")))
}


def test_blocks_are_found_with_their_line_numbers():
    text = (
        "```sh\nls\n```\n```python\na = 1\n```\n- item\n  ```python\n  b = 2\n  ```\n"
    )
    assert blocks(text) == ["\n" * 4 + "a = 1\n", "\n" * 8 + "b = 2\n"]
    assert PAGES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    script = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    try:
        with sklearn.config_context():
            for source in PAGES[page]:
                exec(compile(source, str(page), "exec"), vars(script))
    finally:
        pyprep.unpatch_sklearn()
        plt.close("all")
