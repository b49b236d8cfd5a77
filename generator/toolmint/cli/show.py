"""`toolmint show`."""

import json
import textwrap
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click
from toolmint._problems import Report
from toolmint._project.config import load_project
from toolmint._project.options import PackageOptions
from toolmint._text import brief, listing
from toolmint._tools.key_trees import SchemaTree, paths_in
from toolmint._views.providers import Provider
from toolmint._views.providers.rules import RULES
from toolmint.codegen._jobs import ToolModule
from toolmint.codegen._pipeline import load_tools
from toolmint.runtime._internal import signature_of

from .packages import package_option, to_read
from .terminal import (
    PATH,
    bind_option,
    credential_option,
    exclude_option,
    exit_on_errors,
    flatten_option,
    include_option,
    print_json,
    progress_bar,
    say,
)

_MOST_PATHS = 600


@click.command()
@click.argument("name", metavar="TOOL")
@click.argument("sources", nargs=-1, type=PATH)
@click.option("--provider", type=click.Choice([*RULES]), help="Show this provider's view.")
@click.option("--sdk", is_flag=True, help="As the provider's own SDK takes it, not via LangChain.")
@click.option("--under", default="", metavar="PATH", help="List only the paths inside this one.")
@package_option
@include_option
@exclude_option
@flatten_option
@bind_option
@credential_option
def show(
    name: str,
    sources: tuple[Path, ...],
    provider: Provider | None,
    sdk: bool,
    under: str,
    names: tuple[str, ...],
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    flatten: bool,
    bind: tuple[str, ...],
    credentials: tuple[str, ...],
) -> None:
    """Print what a model is shown of one tool, as JSON.

    TOOL is its name for a model, in the source or in Python. It is looked for in SOURCES, or else
    in the configured packages. The paths that a package can choose follow, on standard error.

    \b
    Examples:
      toolmint show refund_order --provider openai-strict
      toolmint show refund_order schemas/shop.json
    """
    if sdk and not provider:
        raise click.UsageError("--sdk goes with --provider.")
    report = Report()
    project = load_project(Path.cwd(), report)
    given = PackageOptions(
        sources=sources,
        include=include,
        exclude=exclude,
        flatten=flatten,
        bound=bind,
        credentials=credentials,
    )
    with progress_bar() as progress:
        tools = [
            (package, tool)
            for package, options in to_read(project, given, names, report)
            for tool in load_tools(options, project, report, progress, given, checks_paths=False)
        ]
    exit_on_errors(report, verbose=False)
    module = _named(name, tools)
    print_json(shown_to_model(module, provider, for_sdk=sdk))
    _print_paths(module, under)


def _print_paths(module: ToolModule, under: str) -> None:
    """Apart from the JSON, which a script may read."""
    arguments, output = module.tool.unshaped.schema, module.tool.output
    trees = {
        "arguments and drop": SchemaTree(arguments, [arguments]),
        "result": SchemaTree(output.schema, [output.schema]) if output else module.result_keys,
    }
    found = {key: list(paths_in(tree, _MOST_PATHS, under)) for key, tree in trees.items() if tree}
    if under and not any(found.values()):
        raise click.UsageError(f"There are no paths inside {brief(under)}.")
    for settings, paths in found.items():
        if paths:
            say(f"Paths for {settings}:", err=True)
            for line in textwrap.wrap(
                ", ".join(paths), 98, break_long_words=False, break_on_hyphens=False
            ):
                say(f"  {line}", err=True)
            if any(path.endswith(".*") for path in paths):
                say("  --under PATH lists what is inside one that ends in .*", err=True)


def shown_to_model(
    module: ToolModule, provider: Provider | None = None, *, for_sdk: bool = False
) -> dict[str, Any]:
    # These are slow to import, and `--help` never needs them.
    from langchain_core.tools import StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_function
    from toolmint.integrations.langchain._viewed import sdk_definition, view_of
    from toolmint.runtime import Schema, ToolDefinition

    tool = module.tool
    definition: ToolDefinition[Any, Any] = ToolDefinition(
        name=module.exports.names.shown,
        description=tool.description,
        input_schema=Schema(tool.for_callers.schema),
        shown_schema=json.dumps(tool.shown) if tool.shown else None,
    )
    if provider and for_sdk:
        return sdk_definition(definition, provider, None)
    schema = (
        view_of(definition, provider, for_sdk=False).schema
        if provider
        else signature_of(definition).shown()
    )
    named: dict[str, Any] = {"name": definition.name, "description": definition.description}
    return convert_to_openai_function(StructuredTool(**named, args_schema=schema))


def _named(name: str, tools: list[tuple[str | None, ToolModule]]) -> ToolModule:
    for kind in ("shown", "source", "python"):
        found = {where: it for where, it in tools if getattr(it.exports.names, kind) == name}
        if len(found) > 1:
            packages = listing(map(str, found))
            raise click.UsageError(f"{brief(name)} is in {packages}. Choose one with --package.")
        if found:
            return found.popitem()[1]
    close = get_close_matches(name, [tool.exports.names.shown for _, tool in tools], n=1)
    advice = f"Did you mean {close[0]}?" if close else "`toolmint list` names them all."
    raise click.UsageError(f"No tool is called {brief(name)}. {advice}")
