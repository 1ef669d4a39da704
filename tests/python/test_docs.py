"""The examples, and the manual's code, do what they say."""

import re
import runpy
import subprocess
from pathlib import Path

import pytest

from support import PROGRAM, run_python

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_bundled_example(capsys):
    runpy.run_path(str(ROOT / "examples/strokes/run.py"), run_name="__main__")
    assert re.findall(r"(\w+) \(\d+% sure\)", capsys.readouterr().out) == ["across", "rising", "down"]


def test_the_bundled_example_in_cpp():
    assert subprocess.check_output([PROGRAM.with_name("strokes"), ROOT / "examples/strokes"]).startswith(
        b"rising: 0.99"
    )


def test_the_operator_reference_is_current():
    assert (
        run_python(
            f"import runpy; print(runpy.run_path({str(ROOT / 'tools/operator_reference.py')!r})['render'](), end='')"
        )
        == (ROOT / "docs/operators.md").read_text()
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_python_in_the_manual(page, tmp_path, monkeypatch):
    """The blocks of a page run in order, and hold their own assertions."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").symlink_to(PROGRAM.parents[2])
    monkeypatch.chdir(tmp_path)
    exec("\n".join(python_blocks(page)), {})


def test_the_layer_check_finds_violations():
    violations = runpy.run_path(str(ROOT / "tools/check_layers.py"))["violations"]
    source = '#include "doppio/base/dims.h"\n#include "doppio/exec/net.h"\n#include <google/protobuf/message.h>\n'
    assert len(list(violations("tensor/copy.cc", source))) == 2
