"""The command line."""

import importlib

import click

from .terminal import Group

_COMMANDS = "init generate list show lint pull diff approvals claims ledger prune".split()


class _Commands(Group):
    """Imports only the command that is run: each has its own slow or optional libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = "list_tools" if cmd_name == "list" else cmd_name
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="toolmint")
def main() -> None:
    """Generate typed LangChain tools from MCP servers, OpenAPI descriptions and tool lists.

    Exit status: 0 success, 1 a check found something, 2 bad input or usage.

    \b
    Examples:
      toolmint init -- python server.py
      toolmint generate --check
    """
