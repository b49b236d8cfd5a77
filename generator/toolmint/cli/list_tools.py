"""`toolmint list`."""

from pathlib import Path

import click
from toolmint._catalog.problems import Report
from toolmint._catalog.reading.sources import display
from toolmint._catalog.tools import Tool
from toolmint._project.config import load_project
from toolmint._project.options import PackageOptions
from toolmint._schema.values import json_text
from toolmint.codegen.ir import Class, ToolModule
from toolmint.codegen.pipeline import load_tools

from .terminal import PATH, bind_option, counted, exit_on_errors, print_problems, progress_bar, say


@click.command("list")
@click.argument("sources", nargs=-1, type=PATH)
@bind_option
@click.option("--verbose", "-v", is_flag=True, help="List every warning instead of grouping them.")
def list_tools(sources: tuple[Path, ...], bind: tuple[str, ...], verbose: bool) -> None:
    """Show the tools in SOURCES, or in the configured packages.

    For each tool: its arguments, how many are required, and the bytes that a model is shown.
    """
    report = Report()
    project = load_project(Path.cwd(), report)
    packages = {f"{display(out)}: ": options for out, options in project.packages.items()}
    if sources:
        packages = {"": PackageOptions(sources=sources, bound=bind)}
    elif bind:
        raise click.UsageError("--bind needs SOURCES; otherwise set bound in pyproject.toml.")
    elif not packages and not report.failed:
        raise click.UsageError("Give SOURCES, or list packages under [tool.toolmint].")
    with progress_bar() as progress:
        loaded = {
            name: load_tools(each, project, report, progress) for name, each in packages.items()
        }
    for heading, tools in loaded.items():
        if tools:
            _print_table(heading, tools)
    exit_on_errors(report, verbose=verbose)
    print_problems(report.distinct(), verbose=verbose)


def _print_table(heading: str, tools: list[ToolModule]) -> None:
    sizes = [_shown_size(each.tool, each.exports.names.shown) for each in tools]
    unbound = sum(not each.tool.bound for each in tools)
    has_bound = unbound < len(tools)
    width = max(4, *(len(tool.exports.names.shown) for tool in tools))
    say(f"{'TOOL':{width}}  ARGUMENTS  REQUIRED  SHOWN BYTES{'  BOUND' * has_bound}")
    for tool, size in zip(tools, sizes, strict=True):
        model = next(each for each in tool.declarations if each.name == tool.exports.args_type)
        assert isinstance(model, Class)
        required = sum(field.required for field in model.fields)
        names = tool.exports.names
        source = "" if names.source == names.shown else f"  from {names.source}"
        source = f"  {', '.join(tool.tool.bound) or 'nothing'}" * has_bound + source
        say(f"{names.shown:{width}}  {len(model.fields):9}  {required:8}  {size:11,}{source}")
    say(f"{heading}{counted(len(tools), 'tool')}, {sum(sizes):,} bytes shown")
    if has_bound and unbound:
        say(
            f"{counted(unbound, 'tool')} with nothing bound: only credentials limit what they reach"
        )


def _shown_size(tool: Tool, name: str) -> int:
    """The size of the function definition that LangChain sends."""
    from langchain_core.tools import StructuredTool  # Slow, and `generate` never needs it.
    from langchain_core.utils.function_calling import convert_to_openai_function

    schema = {"type": "object", "properties": {}, **(tool.shown or tool.for_callers.schema)}
    stand_in = StructuredTool(name=name, description=tool.description, args_schema=schema)
    return len(json_text(convert_to_openai_function(stand_in)).encode())
