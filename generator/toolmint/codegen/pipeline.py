"""From sources to the IR, and from the IR to the files of a package."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from toolmint._schemas.alternatives import Alternatives, json_types
from toolmint._schemas.graph import reachable

from .annotations import Annotations, KnownTypes
from .building import Job, Module, Progress, find_jobs, no_progress
from .entries import SourceSchema, take_apart
from .envelopes import Entry
from .ir import Tool
from .listings import Listing, ToolNames, summary_of
from .normalise import normalise
from .options import PackageOptions, Project
from .problems import Report
from .references import ProjectFiles
from .render import FRAGMENT_SCHEMA, INPUT_SCHEMA, OUTPUT_SCHEMA, Renderer, types_in
from .shown import shown_form
from .typed import docs
from .typed.class_names import RESERVED
from .typed.module import Declarations


def load_tools(
    options: PackageOptions, project: Project, report: Report, progress: Progress = no_progress
) -> list[Tool]:
    """Build the IR of every tool that has no errors, and report all problems."""
    tools = _load_all(find_jobs(options, report), options, project, progress)
    return sorted(tools, key=lambda tool: tool.names.python)


def generate_modules(
    jobs: Sequence[Job],
    options: PackageOptions,
    project: Project,
    known_types: KnownTypes,
    progress: Progress,
    *,
    has_failed: bool,
) -> list[Module]:
    """One module for each job, or none at all after an error."""
    tools = _load_all(jobs, options, project, progress)
    if has_failed or any(job.report.failed for job in jobs):
        return []
    schemas = (schema for tool in tools for schema in types_in(tool.declarations))
    renderer = Renderer(Annotations(schemas, known_types), project.style)
    modules = []
    for done, tool in enumerate(tools):
        progress("Writing modules", done, len(tools))
        modules.append(Module(tool.listing, renderer.tool(tool)))
    return modules


def generate_init(listings: Sequence[Listing], project: Project) -> str:
    return Renderer(Annotations((), {}), project.style).package(listings)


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
    jobs: Sequence[Job], options: PackageOptions, project: Project, progress: Progress
) -> list[Tool]:
    files, tools = ProjectFiles(project.folder), []
    for done, job in enumerate(jobs):
        progress("Reading tools", done, len(jobs))
        if tool := _load_tool(job.entry, job.names, options, files, job.report):
            tools.append(tool)
    return tools


def _load_tool(
    entry: Entry, names: ToolNames, options: PackageOptions, files: ProjectFiles, report: Report
) -> Tool | None:
    parts = take_apart(entry, report)
    if parts is None:
        return None
    formats = options.enforce_formats
    arguments = normalise(parts.input, entry.file, files, report, enforce_formats=formats)
    output = normalise(parts.output, entry.file, files, report) if parts.output else None
    if arguments is None or (parts.output and output is None):
        return None
    root = arguments.schema
    if not any("object" in json_types(each) for each in Alternatives(root).of([root])):
        message = "the schema does not accept an object, and a tool's arguments are one"
        report.add("bad-schema", message, "Make it a property of an object.", parts.input.path)
        return None
    source_size = max(len(json.dumps(each)) for each in (parts.input.contents, root))
    shown = shown_form(root, source_size)
    text = parts.description or docs.description(reachable(root, [root], {"allOf"}))
    declarations = Declarations()
    stem = names.class_stem
    declarations.add_model(
        root, f"{stem}Args", stem, f"The arguments of {names.shown}.", INPUT_SCHEMA
    )
    if output:
        doc = output.schema.get("description") or f"The result of {names.shown}."
        declarations.add_type(output.schema, f"{stem}Result", doc, OUTPUT_SCHEMA)
    description = _joined([text, *shown.rules, *(n for n in arguments.notes if n not in text)])
    return Tool(
        listing=Listing(names, summary_of(description), has_output=output is not None),
        description=description,
        has_own_description=bool(text.strip()),
        annotations=parts.annotations,
        input=arguments,
        input_path=parts.input.path,
        file=entry.label,
        shown=shown.schema,
        output=output,
        declarations=declarations.finish(),
    )


def _joined(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, paragraphs))
