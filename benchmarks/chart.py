"""Draws the headline rows of the benchmarks' output as SVG, on standard output."""

import argparse
import math
import re
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

ROW = re.compile(r"^(.+?) +[\d.]+ [um]s +(?:[\d.]+ GB/s +)?([\d.]+)x (\S+) \(", re.MULTILINE)
HEADLINES = re.compile(r"^256 MiB (up|down)$|^32M float64|^1000 arrays|NumPy to NumPy|training step|^ResNet.*Python$")
PITCH, LEFT, WIDTH, PER_DOUBLING = 22, 330, 830, 80


def elements(sections: list[tuple[str, str]]) -> Iterator[str]:
    """One for each line. Bars are logarithmic, and start at equal speed."""
    for title, output in sections:
        yield f'<text x="10" font-weight="bold">{escape(title)}</text>'
        for label, ratio, peer in ROW.findall(output):
            if HEADLINES.search(label):
                length = PER_DOUBLING * math.log2(float(ratio))
                yield (
                    f'<text x="20">{escape(label)}</text><rect x="{LEFT + min(length, 0):.0f}" y="-12" '
                    f'width="{abs(length):.0f}" height="15" fill="#8a5a36"/>'
                    f'<text x="{LEFT + max(length, 0) + 6:.0f}">{float(ratio):.1f}x {escape(peer)}</text>'
                )
    yield f'<text x="{LEFT}" fill="#666">Times faster than the peer, on a logarithmic scale from 1</text>'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", metavar="TITLE=FILE", help="the hardware, and what was printed on it")
    named = [section.split("=") for section in parser.parse_args().sections]
    lines = list(elements([(title, Path(file).read_text()) for title, file in named]))
    size = f'width="{WIDTH}" height="{PITCH * (len(lines) + 1)}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">')
    print(f'<rect {size} fill="white"/>')
    for i, line in enumerate(lines, 1):
        print(f'<g transform="translate(0 {PITCH * i})">{line}</g>')
    print("</svg>")


if __name__ == "__main__":
    main()
