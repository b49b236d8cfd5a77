"""Run two things in turn, several times, and compare them."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

HEADING = "| Work | Compared with | Ours / other | Ratio |\n|---|---|---|---|"
# A child starts with its parent's peak memory, so the parent must be a small process.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
child = os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    unit: str
    pairs: Sequence[tuple[float, float]]
    """Ours and the peer's, from one round each."""

    @property
    def ratios(self) -> list[float]:
        """The quartiles of ours over the peer's."""
        return statistics.quantiles([ours / peer for ours, peer in self.pairs], method="inclusive")

    def __str__(self) -> str:
        low, middle, high = self.ratios
        medians = (statistics.median(each) for each in zip(*self.pairs, strict=True))
        amounts = " / ".join(f"{each:,.0f}" if each >= 100 else f"{each:.3g}" for each in medians)
        ratio = f"**{middle:.2f}** ({low:.2f} to {high:.2f})"
        return f"| {self.work} | {self.peer} | {amounts} {self.unit} | {ratio} |"


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def interleaved(
    rounds: int, ours: Callable[[], float], peer: Callable[[], float]
) -> list[tuple[float, float]]:
    """The first round only warms up, and is left out."""
    return [(ours(), peer()) for _ in range(rounds + 1)][1:]


def run_python(*arguments: str | Path, cwd: Path) -> Usage:
    """Time a whole process. Its toolmint cache is under `cwd`."""
    environment = os.environ | {"TOOLMINT_CACHE_DIR": str(cwd / "cache")}
    command = [sys.executable, "-S", "-c", _LAUNCHER, *arguments]
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, check=True)
    seconds, peak = map(float, done.stdout.splitlines()[-1].split())
    return Usage(seconds, peak / (1024**2 if sys.platform == "darwin" else 1024))
