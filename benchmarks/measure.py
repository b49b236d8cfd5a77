"""Run two things in turn, several times, and compare them."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    target: float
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
        target = f"{self.target:g}" + ("" if middle <= self.target else ", missed")
        return f"| {self.work} | {self.peer} | {amounts} {self.unit} | {ratio} | {target} |"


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
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    quiet = subprocess.DEVNULL
    start = time.perf_counter()
    command = [sys.executable, *arguments]
    process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    megabytes = usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - start, megabytes)
