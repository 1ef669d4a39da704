"""Writes docs/operators.md from the operators' schemas."""

from pathlib import Path

import doppio as dp

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
INTRODUCTION = """# Operators

`./dev python tools/operator_reference.py` writes this page from the schemas, and `doppio ops NAME` prints one entry.
Brackets mark what is optional. An input with an attribute's name replaces that attribute.
"""


def render() -> str:
    """Operators that differ only in name share an entry."""
    names_by_entry: dict[str, list[str]] = {}
    for name in dir(dp.ops):
        names_by_entry.setdefault(str(getattr(dp.ops, name).__doc__).removeprefix(name), []).append(name)
    sections = [INTRODUCTION]
    for entry, names in names_by_entry.items():
        signature, body = entry.split("\n", 1)
        sections.append(f"## {', '.join(names)}\n\n`{names[0]}{signature}`\n{body}")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(render())
