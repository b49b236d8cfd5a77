"""Measure every speed figure, and print the table of the figures page.

Usage: PYTHONPATH=generated python benchmarks/speed.py [--chart FILE] [PART ...]
"""

import argparse
import asyncio
import compileall
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import toolmint

import calls
import descriptions
import generating
import starting
from chart import svg
from measure import HEADING, Row

PARTS: dict[str, Callable[[Path], Iterable[Row]]] = {
    "generate": generating.beside_the_peer,
    "scale": generating.at_scale,
    "openapi": descriptions.rows,
    "start": starting.rows,
    "call": lambda folder: calls.local_rows(),
    "mcp": lambda folder: [asyncio.run(calls.mcp_row())],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--chart", type=Path, help="write an SVG chart there")
    arguments, rows = parser.parse_args(), []
    compileall.compile_dir(toolmint.__path__[0], quiet=1)  # As an install does.
    print(HEADING)
    for part in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for row in PARTS[part](Path(folder)):
                print(row, flush=True)
                rows.append(row)
    if arguments.chart:
        arguments.chart.write_text(svg(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
