"""The generator as Python functions. Each raises `GenerationError` on bad input."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from toolmint._documents.files import checked_copies
from toolmint._problems import Problem, Report
from toolmint._project.config import PACKAGE_KEYS, checked_tools, load_project
from toolmint._project.options import PackageOptions, Project

from ._building import build_files
from ._cache import Cache
from ._output import apply

FilePath = str | os.PathLike[str]
Source = FilePath | Mapping[str, Any]


@dataclass(frozen=True)
class GeneratedModule:
    """One module of generated code, from `generate_tool` or `generate_type`."""

    code: str
    """The module's formatted source text."""

    problems: tuple[Problem, ...]
    """The warnings and notices about the input."""


@dataclass(frozen=True)
class GeneratedPackage:
    """A package of generated code from `generate_package`, in memory until you call `write`."""

    files: Mapping[str, str]
    """The text of each file, by its name in the package's folder."""

    problems: tuple[Problem, ...]
    """The warnings and notices about the input."""

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Bring the folder up to date with these files, as `toolmint generate` does.

        It deletes generated files that are no longer needed. Raises `GenerationError` if the folder
        cannot be written, or a file that toolmint did not write is in the way.
        """
        report = Report()
        apply(self.files, Path(folder), report)
        report.raise_on_errors()


def generate_package(
    sources: Source | Sequence[Source],
    *,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    prefix: str = "",
    renames: Mapping[str, str] | None = None,
    patches: Mapping[str, Sequence[Mapping[str, Any]]] | None = None,
    flatten: bool = False,
    tools: Mapping[str, Mapping[str, Any]] | None = None,
    bound: Sequence[str] = (),
    credentials: Sequence[str] = (),
    recordings: FilePath | Sequence[FilePath] = (),
    enforce_formats: bool = False,
    line_length: int | None = None,
) -> GeneratedPackage:
    """Generate a package of typed tools in memory, as `toolmint generate` does on disk.

    - `sources` are files, folders and globs, or tool lists and single tools as data.
    - `include` and `exclude` are globs on the tools' source names, and on an OpenAPI operation's
      tags. With no `include`, every tool is included.
    - `prefix` goes before each name that a model sees.
    - `renames` maps a source name to the name for both the model and Python.
    - `patches` maps a source name to JSON Patch operations on that tool's entry.
    - `flatten` makes the fields of an operation's body arguments of their own.
    - `tools` maps a glob on source names to its `arguments`, `drop`, `description` and `result`.
    - `bound` lists the bound arguments, which the application supplies, as `NAME` or `TOOL:NAME`.
    - `credentials` lists, in the same way, the arguments that are added only as a call leaves.
    - `recordings` are files, folders and globs of recordings, which give result types to tools that
      have no output schema.
    - `enforce_formats` makes `format` a rule for arguments, and not just a hint.
    - `line_length` defaults to that of `[tool.black]` in the nearest `pyproject.toml`.

    Raises `GenerationError` if the input has errors.
    """
    listed = [sources] if isinstance(sources, str | os.PathLike | Mapping) else sources
    options = PackageOptions(
        sources=[Path(s) if isinstance(s, str | os.PathLike) else _document(s) for s in listed],
        include=[include] if isinstance(include, str) else include,
        exclude=[exclude] if isinstance(exclude, str) else exclude,
        prefix=prefix,
        renames=renames or {},
        patches=patches or {},
        flatten=flatten,
        tools=tools or {},
        bound=[bound] if isinstance(bound, str) else bound,
        credentials=[credentials] if isinstance(credentials, str) else credentials,
        recordings=[
            *map(Path, [recordings] if isinstance(recordings, str | os.PathLike) else recordings)
        ],
        enforce_formats=enforce_formats,
    )
    report = Report()
    if not PACKAGE_KEYS["patches"][1](dict(options.patches)):
        report.add("bad-config", "patches must map names to lists of operations", "Correct it.")
    if PACKAGE_KEYS["tools"][1](dict(options.tools)):
        checked_tools(options.tools, ("tools",), report)
    else:
        report.add("bad-config", "tools must map globs to dicts of settings", "Correct it.")
    report.raise_on_errors()
    project = _project(line_length, report)
    files = build_files(options, project, report, Cache())
    report.raise_on_errors()
    return GeneratedPackage(files, report.distinct())


def generate_tool(
    tool: Mapping[str, Any], *, enforce_formats: bool = False, line_length: int | None = None
) -> GeneratedModule:
    """Generate the self-contained module of one tool from its definition, given as data.

    The options are those of `generate_package`. Raises `GenerationError` if the definition has
    errors, holds several tools, or is an operation whose result needs a `models` module.
    """
    package = generate_package(tool, enforce_formats=enforce_formats, line_length=line_length)
    modules = [name for name in package.files if name not in ("__init__.py", "py.typed")]
    if len(modules) > 1:
        report = Report()
        message = f"expected one tool that stands alone, but it takes {len(modules)} modules"
        report.add("bad-tool", message, "Use generate_package.")
        report.raise_on_errors()
    return GeneratedModule(package.files[modules[0]], package.problems)


def generate_type(
    schema: Mapping[str, Any] | bool,
    name: str,
    *,
    enforce_formats: bool = False,
    line_length: int | None = None,
) -> GeneratedModule:
    """Generate a module that defines the type `name` from a JSON Schema.

    The type is a model for an object, and otherwise a type alias. The options are those of
    `generate_package`. Raises `GenerationError` if the schema has errors.
    """
    from ._pipeline import generate_fragment  # Slow to import, and a cached run never needs it.

    report = Report()
    project = _project(line_length, report)
    copies = checked_copies([schema if isinstance(schema, bool) else dict(schema)], report)
    report.raise_on_errors()
    assert copies is not None
    code = generate_fragment(copies[0], name, project, report, enforce_formats=enforce_formats)
    return GeneratedModule(code, report.distinct())


def _document(source: Any) -> Mapping[str, Any]:
    return source if isinstance(source, Mapping) else {"tools": source}


def _project(line_length: int | None, report: Report) -> Project:
    project = load_project(Path.cwd(), report)
    if line_length is None:
        return project
    return replace(project, style=replace(project.style, line_length=line_length))
