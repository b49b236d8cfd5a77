"""Share a large package's tools among processes.

They are plain subprocesses: `multiprocessing` would fork a caller's threads, or rerun its script.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from toolmint._problems import Problem
from toolmint._project.options import Project

from ._jobs import Module, Progress, ToolJob, no_progress

_TOOLS_WORTH_A_PROCESS = 200
_MAX_PROCESSES = 4

_Made = tuple[list[Module], list[list[Problem]], dict[str, list[str]]]


def generate_in_shares(
    jobs: Sequence[ToolJob],
    enforce_formats: bool,
    project: Project,
    types: dict[str, list[str]],
    progress: Progress,
) -> list[Module]:
    """One module for each job, or none at all after an error. New types are added to `types`."""
    count = max(1, min(os.cpu_count() or 1, _MAX_PROCESSES, len(jobs) // _TOOLS_WORTH_A_PROCESS))
    own, *others = (jobs[start::count] for start in range(count))
    settings = (enforce_formats, Project(project.folder, project.style), types)
    with ThreadPoolExecutor() as threads:
        results = threads.map(_in_a_process, [pickle.dumps((each, *settings)) for each in others])
        shares = [_make(own, *settings, progress)[0]]
        for share, (modules, problems, new_types) in zip(others, results, strict=True):
            shares.append(modules)
            types.update(new_types)
            for job, found in zip(share, problems, strict=True):
                job.report.problems.extend(found)
    if not all(shares):
        return []
    made = {module.exports.names.source: module for share in shares for module in share}
    return [made[job.names.source] for job in jobs]


def _make(
    jobs: Sequence[ToolJob],
    enforce_formats: bool,
    project: Project,
    types: dict[str, list[str]],
    progress: Progress = no_progress,
) -> _Made:
    from ._pipeline import generate_modules  # The slow imports start here.

    before = [len(job.report.problems) for job in jobs]
    modules = generate_modules(jobs, enforce_formats, project, types, progress)
    return modules, [job.report.problems[n:] for job, n in zip(jobs, before, strict=True)], types


def _in_a_process(work: bytes) -> _Made:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-m", __name__]
    done = subprocess.run(command, input=work, stdout=subprocess.PIPE, env=environment, check=True)
    made: _Made = pickle.loads(done.stdout)
    return made


if __name__ == "__main__":
    gc.set_threshold(100_000)
    pickle.dump(_make(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
