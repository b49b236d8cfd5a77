"""Work out how to reach a server, from an editor's file and from the environment."""

import re
from dataclasses import replace

from toolmint._documents.files import display
from toolmint._problems import Report

from .options import ServerOptions
from .variables import Variables

_FILE_URL = re.compile(r"\w+://[^/?#]*/[^?#]*\.(json|ya?ml)([?#]|$)", re.I)


def resolved(options: ServerOptions, report: Report) -> tuple[ServerOptions, dict[str, str]]:
    """Return the options with every `${VARIABLE}` filled in, and the variables that were used."""
    if options.config is not None:
        from .editors import from_editor  # Its libraries are needed for nothing else.

        return from_editor(options, options.config, report.at(display(options.config)))
    keys = ["env", "url", "headers", *([] if options.is_literal else ["command", "args"])]
    variables = Variables(report)
    settings = variables.filled({key: getattr(options, key) for key in keys})
    return replace(options, **settings), variables.used


def serves_description(options: ServerOptions) -> bool:
    """Whether resolved options name an OpenAPI description, and not an MCP server."""
    return bool(_FILE_URL.match(options.url)) if options.openapi is None else options.openapi
