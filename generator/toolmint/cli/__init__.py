"""The command line."""

import click

from .generate import generate
from .list_tools import list_tools


@click.group(
    commands=[generate, list_tools], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="toolmint")
def main() -> None:
    """Generate exact, typed LangChain tools from tool JSON Schemas.

    Exit status: 0 success, 1 drift or findings, 2 bad input or usage.
    """
