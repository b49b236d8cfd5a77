"""Whole `toolmint generate` processes."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from catalogs import made_tools, real_or_made, write
from measure import Row, Usage, run_python

PEER = "datamodel-codegen"


def warm(catalog: Path, folder: Path, *options: str) -> Usage:
    return run_python("-m", "toolmint", "generate", catalog, "--out", "out", *options, cwd=folder)


def cold(catalog: Path, folder: Path) -> Usage:
    for name in ("out", "cache"):
        shutil.rmtree(folder / name, ignore_errors=True)
    return warm(catalog, folder)


def models_only(
    catalog: Path, folder: Path, kind: str = "mcp-tools", out: str = "models.py"
) -> Usage:
    options = ["--input-file-type", kind, "--formatters", "black", "--output", out]
    return run_python("-m", "datamodel_code_generator", "--input", catalog, *options, cwd=folder)


def beside_the_peer(folder: Path) -> Iterator[Row]:
    for name, size in (("github.json", 120), ("live-ms365.json", 600)):
        catalog = real_or_made(name, size, folder)
        rounds = [
            (cold(catalog, folder), warm(catalog, folder, "--check"), models_only(catalog, folder))
            for _ in range(6)
        ][1:]
        times = [(ours.seconds, peer.seconds) for ours, _, peer in rounds]
        yield Row(f"Cold `generate`, {catalog.name}", PEER, "s", times)
        memory = [(ours.megabytes, peer.megabytes) for ours, _, peer in rounds]
        yield Row(f"Its peak memory, {catalog.name}", PEER, "MB", memory)
        checks = [(ours.seconds, peer.seconds) for _, ours, peer in rounds]
        yield Row(f"`--check`, nothing changed, {catalog.name}", PEER, "s", checks)


def at_scale(folder: Path) -> Iterator[Row]:
    tools, large = made_tools(1000), write(folder / "large.json", made_tools(10_000))
    first, edited, tenfold = [], [], []
    for number in range(3):
        catalog = write(folder / "tools.json", tools)
        first.append(cold(catalog, folder))
        # A new description and a new argument, so that `__init__.py` changes too.
        tools[500]["description"] = f"Edit {number}."
        tools[500]["inputSchema"]["properties"][f"added{number}"] = {"type": "string"}
        edited.append(warm(write(catalog, tools), folder))
        tenfold.append(cold(large, folder))

    def against_first(runs: list[Usage]) -> list[tuple[float, float]]:
        return [(run.seconds, base.seconds) for run, base in zip(runs, first, strict=True)]

    yield Row("One tool changed among 1,000", "our cold run", "s", against_first(edited))
    yield Row("10,000 tools", "our run on 1,000", "s", against_first(tenfold))
    memory = [(run.megabytes, base.megabytes) for run, base in zip(tenfold, first, strict=True)]
    yield Row("Their peak memory", "our run on 1,000", "MB", memory)
