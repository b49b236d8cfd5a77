"""Build a package's files, generating only the tools that the cache does not have."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from .cache import Cache, key_of
from .envelopes import Entry
from .listings import Listing, ToolNames
from .options import PackageOptions, Project
from .problems import Problem, Report
from .selection import select_entries
from .tool_names import name_tools

Progress = Callable[[str, int, int], None]
"""Takes a stage, the steps done and the steps in all."""

_LEAVES_THE_TOOL = re.compile(r'"\$(?:ref|dynamicRef|recursiveRef)": "[^#]')
_TYPES = "types"


@dataclass(frozen=True)
class Job:
    """One tool to generate."""

    entry: Entry
    names: ToolNames
    report: Report


@dataclass(frozen=True)
class Module:
    listing: Listing
    code: str


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def find_jobs(options: PackageOptions, report: Report) -> list[Job]:
    entries = select_entries(options, report)
    reports = {entry.name: report.at(entry.label, entry.name) for entry in entries}
    names = name_tools(reports, options.prefix, options.renames)
    return [Job(entry, names[entry.name], reports[entry.name]) for entry in entries]


def build_files(
    options: PackageOptions,
    project: Project,
    report: Report,
    cache: Cache,
    progress: Progress = no_progress,
) -> dict[str, str]:
    """Report every problem. The files are complete only if there is no error."""
    jobs = [
        replace(job, report=replace(job.report, problems=[])) for job in find_jobs(options, report)
    ]
    keys = [_key(job, options, project) for job in jobs]
    modules = [
        _recalled(cache.get(key), job) if key else None for job, key in zip(jobs, keys, strict=True)
    ]
    types = dict(cache.get(_TYPES) or {})
    if missing := [index for index, module in enumerate(modules) if module is None]:
        from .pipeline import generate_modules  # The slow imports start here.

        todo = [jobs[index] for index in missing]
        made = generate_modules(todo, options, project, types, progress, has_failed=report.failed)
        for index, module in zip(missing, made, strict=False):
            modules[index] = module
            if key := keys[index]:
                cache.put(key, _stored(module, jobs[index]))
        cache.put(_TYPES, types)
    report.problems.extend(problem for job in jobs for problem in job.report.problems)
    if report.failed:
        return {}
    done = sorted(filter(None, modules), key=lambda module: module.listing.names.python)
    files = {f"{module.listing.names.python}.py": module.code for module in done}
    return {"py.typed": "", "__init__.py": _package(done, project, cache), **files}


def _package(modules: list[Module], project: Project, cache: Cache) -> str:
    listings = [module.listing for module in modules]
    key = key_of(listings, project.style)
    if cache.get(key) is None:
        from .pipeline import generate_init

        cache.put(key, generate_init(listings, project))
    code: str = cache.get(key)
    return code


def _key(job: Job, options: PackageOptions, project: Project) -> str | None:
    """`None` for a tool that may depend on another file."""
    body, entry = json.dumps(job.entry.body), job.entry
    if _LEAVES_THE_TOOL.search(body):
        return None
    settings = (options.enforce_formats, project.style)
    return key_of(body, entry.is_bare_schema, entry.label, job.names, settings)


def _stored(module: Module, job: Job) -> list[Any]:
    problems = [asdict(problem) for problem in job.report.distinct()]
    return [module.code, module.listing.summary, module.listing.has_output, problems]


def _recalled(stored: list[Any] | None, job: Job) -> Module | None:
    if stored is None:
        return None
    code, summary, has_output, problems = stored
    job.report.problems.extend(Problem(**each) for each in problems)
    return Module(Listing(job.names, summary, has_output), code)
