"""From sources to the IR, and from the IR to the files of a package."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from toolmint._catalog.selection import Selection, is_chosen
from toolmint._documents.files import ProjectFiles
from toolmint._problems import Report
from toolmint._project.options import PackageOptions, Project
from toolmint._tools.loading import Tool, load_tool
from toolmint._tools.normalising.normalise import normalise
from toolmint._tools.parts import SourceSchema

from ._ir import Class, Declaration
from ._jobs import (
    Exports,
    Module,
    Progress,
    ToolJob,
    ToolModule,
    check_supplied,
    find_jobs,
    no_progress,
    summary_of,
    supplied_type,
)
from ._naming import ToolNames
from ._rendering.annotations import Annotations, KnownTypes
from ._rendering.bound_types import members_of
from ._rendering.render import (
    CALLER_SCHEMA,
    FRAGMENT_SCHEMA,
    INPUT_SCHEMA,
    OUTPUT_SCHEMA,
    Renderer,
    types_in,
)
from ._results.package import ToolResult
from ._shapes import check_paths
from ._typed.module import Declarations, inferred_declarations, undescribed
from ._typed.symbols import RESERVED, keys_used
from ._uncallable import warn_if_uncallable


def load_tools(
    options: PackageOptions,
    project: Project,
    report: Report,
    progress: Progress = no_progress,
    among: Selection | None = None,
    *,
    checks_paths: bool = True,
) -> list[ToolModule]:
    """Build the IR of every tool that has no errors, and report all problems.

    Only those are read that the filters of `among` leave too.
    """
    every, results = find_jobs(options, project, report)
    jobs = [it for it in every if not among or is_chosen(it.entry, among.include, among.exclude)]
    tools = _load_all(jobs, options.enforce_formats, project, progress)
    if len(jobs) == len(every):
        check_supplied(options, [each.exports for each in tools], report)
    if len(jobs) == len(every) and checks_paths:
        check_paths(options, {it.tool.source_name: it.tool.shape.misses for it in tools}, report)
    if results:
        tools = [replace(it, result_keys=results.key_tree(it.tool.source_name)) for it in tools]
    return sorted(tools, key=lambda tool: tool.exports.names.python)


def generate_modules(
    jobs: Sequence[ToolJob],
    enforce_formats: bool,
    project: Project,
    known_types: KnownTypes,
    progress: Progress,
) -> list[Module]:
    """One module for each job, or none at all after an error."""
    tools = _load_all(jobs, enforce_formats, project, progress)
    if any(job.report.failed for job in jobs):
        return []
    schemas = (schema for tool in tools for schema in types_in(tool.declarations))
    renderer = Renderer(Annotations(schemas, known_types), project.style)
    modules = []
    for done, tool in enumerate(tools):
        progress("Writing modules", done, len(tools))
        facts = tool.tool.shape.misses, tool.tool.shown_bytes
        modules.append(Module(tool.exports, renderer.tool(tool), *facts))
    return modules


def generate_init(exports: Sequence[Exports], project: Project) -> str:
    return Renderer(Annotations((), {}), project.style).package(exports)


def generate_models(declarations: Sequence[Declaration], project: Project) -> str:
    return Renderer(Annotations((), {}), project.style).models(declarations)


def generate_fragment(
    schema: Any, name: str, project: Project, report: Report, *, enforce_formats: bool
) -> str:
    """Raises `GenerationError` on an error."""
    if not name.isidentifier() or not name[0].isupper() or name in RESERVED:
        report.add("bad-config", f"{name!r} cannot name a type", "Use a name such as Address.")
    source, files = SourceSchema(schema, ()), ProjectFiles(project.folder)
    enforced = normalise(source, None, files, report, enforce_formats=enforce_formats)
    report.raise_on_errors()
    assert enforced is not None
    module = Declarations()
    module.add_type(enforced.schema, name, enforced.schema.get("description", ""), FRAGMENT_SCHEMA)
    declarations = module.finish()
    renderer = Renderer(Annotations(types_in(declarations), {}), project.style)
    return renderer.fragment(name, enforced, declarations)


def _load_all(
    jobs: Sequence[ToolJob], enforce_formats: bool, project: Project, progress: Progress
) -> list[ToolModule]:
    files, modules = ProjectFiles(project.folder), []
    for done, job in enumerate(jobs):
        progress("Reading tools", done, len(jobs))
        if tool := load_tool(job.entry, files, job.report, enforce_formats, job.offered, job.shape):
            if tool.http:
                warn_if_uncallable(tool, job.report)
            modules.append(typed_module(tool, job.names, job.result))
    return modules


def typed_module(tool: Tool, names: ToolNames, result: ToolResult | None) -> ToolModule:
    schema = tool.input.schema
    bound = {name: members_of(schema, name) for name in tool.supplied.bound}
    credentials = {name: members_of(schema, name) for name in tool.supplied.credentials}
    summary = summary_of(tool.description)
    exports = Exports(names, summary, bool(tool.output or result), bound, credentials)
    is_whole = tool.http and "body" not in tool.http.get("parameters", ())
    renamed = {"body": f"{names.class_stem}Body"} if is_whole else {}
    declarations, doc = Declarations(), f"The arguments of {names.shown}."
    declarations.add_model(
        schema, exports.handler_type, names.class_stem, doc, INPUT_SCHEMA, renamed
    )
    taken = [supplied_type(keyword, names.class_stem) for keyword in exports.supplied]
    taken += [exports.args_type, "BoundValue", "TypedDict"] if exports.supplied else []
    doc = (tool.output and tool.output.schema.get("description")) or f"The result of {names.shown}."
    if count := tool.inferred_from:
        replies_seen = f"{count} recorded {'reply' if count == 1 else 'replies'}"
        doc = f"The result of {names.shown}, inferred from {replies_seen}."
    if tool.output and not tool.inferred_from:
        declarations.add_type(tool.output.schema, exports.result_type, doc, OUTPUT_SCHEMA)
    found = declarations.finish([*taken, *[exports.result_type] * exports.has_output])
    taken += [each.name for each in found]
    if tool.output and tool.inferred_from:
        schema, name = tool.output.schema, exports.result_type
        found += (*inferred_declarations(schema, name, doc, OUTPUT_SCHEMA, taken),)
        tool = replace(tool, output=replace(tool.output, schema=undescribed(schema)))
    if exports.supplied:
        used = {key for each in types_in(found) for key in keys_used(each)}
        found = tuple(part for each in found for part in _split(each, exports, each.key in used))
    results = result.named(exports.result_type, doc, taken) if result else None
    return ToolModule(tool, exports, found, results)


def _split(whole: Declaration, exports: Exports, is_nested: bool) -> list[Declaration]:
    """A caller's class, and a handler's that adds the application's arguments to it."""
    if not (isinstance(whole, Class) and whole.name == exports.handler_type):
        return [whole]
    supplied = {*exports.bound, *exports.credentials}
    rest = tuple(each for each in whole.fields if each.wire_name not in supplied)
    caller = Class(exports.args_type, exports.args_type, whole.doc, rest, False, CALLER_SCHEMA)
    own = tuple(each for each in whole.fields if each not in rest)
    if not is_nested:  # Nothing is supplied further down, where an optional one may be missing.
        own = tuple(replace(each, required=True, default=None) for each in own)
    doc = "What a handler gets: a caller's arguments, and the application's."
    return [caller, replace(whole, doc=doc, fields=own, base=caller.name)]
