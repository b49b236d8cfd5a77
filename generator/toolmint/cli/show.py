"""`toolmint show`."""

import json
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click
from toolmint._problems import Report
from toolmint._project.config import load_project
from toolmint._text import brief, listing
from toolmint._views.providers import Provider
from toolmint._views.providers.rules import RULES
from toolmint.codegen._jobs import ToolModule
from toolmint.codegen._pipeline import load_tools
from toolmint.runtime._internal import signature_of

from .packages import package_option, to_read
from .terminal import PATH, bind_option, credential_option, exit_on_errors, print_json, progress_bar


@click.command()
@click.argument("name", metavar="TOOL")
@click.argument("sources", nargs=-1, type=PATH)
@click.option("--provider", type=click.Choice([*RULES]), help="Show this provider's view.")
@click.option("--sdk", is_flag=True, help="As the provider's own SDK takes it, not via LangChain.")
@package_option
@bind_option
@credential_option
def show(
    name: str,
    sources: tuple[Path, ...],
    provider: Provider | None,
    sdk: bool,
    names: tuple[str, ...],
    bind: tuple[str, ...],
    credentials: tuple[str, ...],
) -> None:
    """Print what a model is shown of one tool, as JSON.

    TOOL is its name for a model, in the source or in Python. It is looked for in SOURCES, or else
    in the configured packages.

    \b
    Examples:
      toolmint show refund_order --provider openai-strict
      toolmint show refund_order schemas/shop.json
    """
    if sdk and not provider:
        raise click.UsageError("--sdk goes with --provider.")
    report = Report()
    project = load_project(Path.cwd(), report)
    packages = to_read(project, sources, names, bind, credentials, report)
    with progress_bar() as progress:
        tools = [
            (package, tool)
            for package, options in packages.items()
            for tool in load_tools(options, project, report, progress)
        ]
    exit_on_errors(report, verbose=False)
    print_json(shown_to_model(_named(name, tools), provider, for_sdk=sdk))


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
