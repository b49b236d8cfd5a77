"""Check the stubs that scripts get for real tools.

Usage: python benchmarks/script_stubs.py FILE...   (tool lists or descriptions)
"""

import gzip
import importlib
import re
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pydantic_monty as monty
from toolmint.codegen import generate_package
from toolmint.integrations.scripts._stubs import Stubs


def refused_lines(stubs: Stubs, lines: list[str]) -> set[int]:
    text = stubs.for_checker(stubs.functions)
    with (
        monty.Monty() as pool,
        pool.checkout(type_check=True, type_check_stubs=text, type_check_format="concise") as run,
    ):
        try:
            run.feed_start("\n".join(lines))
        except monty.MontyTypingError as error:
            return {int(line) - 1 for line in re.findall(r"^main\.py:(\d+)", error.display(), re.M)}
    return set()


def check(stubs: Stubs) -> tuple[Counter[str], list[str]]:
    """A stub that the checker cannot read takes anything, so each is given something wrong."""
    names = [*stubs.reached_from(stubs.functions)]
    wrong = [
        f"{it}(0)" if it in stubs.functions else f"_{n}: {it} = 0j" for n, it in enumerate(names)
    ]
    right = [
        f"_{n} = {it}" if it in stubs.functions else f"def _f{n}(x: {it}): ..."
        for n, it in enumerate(names)
    ]
    refused = refused_lines(stubs, wrong + right)
    takes_any = {it for it in stubs.types if re.search(r"(=|\|) Any( \||$)", stubs.for_model(it))}
    faulty = [
        name
        for n, name in enumerate(names)
        if n + len(names) in refused or not (n in refused or name in takes_any)
    ]
    return Counter(functions=len(stubs.functions), types=len(stubs.types)), faulty


def main() -> None:
    counts, faulty = Counter[str](), list[str]()
    with TemporaryDirectory() as folder:
        sys.path.append(folder)
        for number, path in enumerate(map(Path, sys.argv[1:])):
            if path.suffix == ".gz":
                data, path = gzip.decompress(path.read_bytes()), Path(folder, path.stem)
                path.write_bytes(data)
            generate_package(path).write(Path(folder, f"tools_{number}"))
            importlib.invalidate_caches()
            toolkit = importlib.import_module(f"tools_{number}").Toolkit
            found, names = check(Stubs([toolkit(Unused())]))
            counts += found
            faulty += [f"{path.name}: {name}" for name in names]
    print(f"{counts['functions']:,} functions, {counts['types']:,} types, {len(faulty)} faulty")
    sys.exit("\n".join(faulty[:20]) or None)


class Unused:
    def execute(self, *call: Any) -> None:
        raise AssertionError("No script is run.")


if __name__ == "__main__":
    main()
