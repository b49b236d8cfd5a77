"""The command line."""

import importlib

import click

# Each command's module, which holds a function of the same name.
_MODULES = {
    "generate": "generate",
    "list": "list_tools",
    "lint": "lint",
    "pull": "pull",
    "diff": "diff",
    "approvals": "approvals",
    "claims": "claims",
    "ledger": "ledger",
    "prune": "prune",
}


class _Commands(click.Group):
    """Imports only the command that is run: each has its own slow or optional libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = _MODULES.get(cmd_name)
        return getattr(importlib.import_module(f"{__name__}.{module}"), module) if module else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="toolmint")
def main() -> None:
    """Generate exact, typed LangChain tools from tool JSON Schemas.

    Exit status: 0 success, 1 drift or findings, 2 bad input or usage.
    """
