"""Build a package's files, generating only the tools that the cache does not have."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from toolmint._problems import Problem, Report
from toolmint._project.options import PackageOptions, Project
from toolmint._tools.shape import BYTES_PER_TOKEN

from ._cache import Cache, key_of
from ._ir import Declaration
from ._jobs import Exports, Module, Progress, ToolJob, check_supplied, find_jobs, no_progress
from ._naming import MODELS
from ._output import with_fmt_off
from ._shapes import check_paths

_LEAVES_THE_TOOL = re.compile(r'"\$(?:ref|dynamicRef|recursiveRef)": "[^#]')
_TYPES = "types"
_LARGE_TOKENS = 7500  # A schema has somewhat fewer bytes to a token than prose.


def build_files(
    options: PackageOptions,
    project: Project,
    report: Report,
    cache: Cache,
    progress: Progress = no_progress,
) -> dict[str, str]:
    """Report every problem. The files are complete only if there is no error."""
    found, results = find_jobs(options, project, report)
    jobs = [replace(job, report=replace(job.report, problems=[])) for job in found]
    keys = [_key(job, options, project) for job in jobs]
    modules = [
        _recalled(cache.get(key), job) if key else None for job, key in zip(jobs, keys, strict=True)
    ]
    types = dict(cache.get(_TYPES) or {})
    if missing := [index for index, module in enumerate(modules) if module is None]:
        from ._workers import generate_in_shares  # A run with nothing to do needs none of it.

        todo = [jobs[index] for index in missing]
        made = generate_in_shares(todo, options.enforce_formats, project, types, progress)
        for index, module in zip(missing, made, strict=False):
            modules[index] = module
            if key := keys[index]:
                cache.put(key, _stored(module, jobs[index]))
        cache.put(_TYPES, types)
    report.problems.extend(problem for job in jobs for problem in job.report.problems)
    done = sorted(filter(None, modules), key=lambda module: module.exports.names.python)
    check_supplied(options, [module.exports for module in done], report)
    check_paths(options, {module.exports.names.source: module.misses for module in done}, report)
    if report.failed:
        return {}
    _name_the_large(jobs, done, report)
    files = {f"{module.exports.names.python}.py": module.code for module in done}
    files = {"py.typed": "", "__init__.py": _package(done, project, cache), **files}
    if results and results.models:
        files[f"{MODELS}.py"] = _models(results.models, project, cache)
    return with_fmt_off(files) if project.fmt_off else files


def _name_the_large(jobs: list[ToolJob], modules: list[Module], report: Report) -> None:
    tokens = {each.exports.names.source: each.shown_bytes // BYTES_PER_TOKEN for each in modules}
    for entry in (job.entry for job in jobs if tokens[job.entry.name] > _LARGE_TOKENS):
        message = f"it takes about {round(tokens[entry.name], -2):,} tokens in every request"
        remedy = (
            "Choose its `arguments`, or `drop` some, under [tool.toolmint.packages.tools.NAME]."
        )
        report.at(entry.label, entry.name).add("large-definition", message, remedy)


def _package(modules: list[Module], project: Project, cache: Cache) -> str:
    exports = [module.exports for module in modules]
    key = key_of(exports, project.style)
    if cache.get(key) is None:
        from ._pipeline import generate_init

        cache.put(key, generate_init(exports, project))
    code: str = cache.get(key)
    return code


def _models(declarations: Sequence[Declaration], project: Project, cache: Cache) -> str:
    key = key_of(declarations, project.style)
    if cache.get(key) is None:
        from ._pipeline import generate_models

        cache.put(key, generate_models(declarations, project))
    code: str = cache.get(key)
    return code


def _key(job: ToolJob, options: PackageOptions, project: Project) -> str | None:
    """`None` for a tool that may depend on another file."""
    body, entry = json.dumps(job.entry.body), job.entry
    if _LEAVES_THE_TOOL.search(body + json.dumps(entry.surroundings.borrowed)):
        return None
    settings = (options.enforce_formats, project.style)
    origins = entry.operation and entry.operation.origins
    kind = (entry.is_bare_schema, entry.surroundings, entry.inferred, origins, job.result)
    return key_of(body, kind, entry.label, job.names, job.offered, job.shape, settings)


def _stored(module: Module, job: ToolJob) -> list[Any]:
    problems = [asdict(problem) for problem in job.report.distinct()]
    exports = module.exports
    supplied = [exports.bound, exports.credentials]
    facts = [module.misses, module.shown_bytes]
    return [module.code, problems, facts, exports.summary, exports.has_output, *supplied]


def _recalled(stored: list[Any] | None, job: ToolJob) -> Module | None:
    if stored is None:
        return None
    code, problems, facts, *exports = stored
    job.report.problems.extend(Problem(**each) for each in problems)
    return Module(Exports(job.names, *exports), code, *facts)
