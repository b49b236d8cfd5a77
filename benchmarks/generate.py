"""Time cold generation beside datamodel-codegen, which writes only models.

Usage: python benchmarks/generate.py MCP_CATALOG
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5


def measure(arguments: list[str]) -> tuple[float, float]:
    """The seconds and peak megabytes of a whole process, run in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, "-m", *arguments]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{arguments[0]} failed.")
        return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(catalog: str) -> None:
    peer = ["--input-file-type", "mcp-tools", "--formatters", "black", "--output", "models.py"]
    commands = [
        ["toolmint", "generate", catalog, "--out", "out"],
        ["datamodel_code_generator", "--input", catalog, *peer],
    ]
    rounds = [[measure(command) for command in commands] for _ in range(ROUNDS)]
    for command, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, megabytes = zip(*runs, strict=True)
        spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
        print(
            f"{command[0]}: {statistics.median(seconds):.1f} s ({spread}), {max(megabytes):.0f} MB"
        )


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
