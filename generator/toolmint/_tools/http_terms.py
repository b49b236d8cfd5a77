"""The terms of a request. They stand apart, so that finding sources imports no validator."""

import re

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
VARIABLE = re.compile(r"\{([^{}]+)\}")

PLACES = ("path", "query", "header", "cookie")
"""Of two parameters with one name, the one in the earlier place keeps it."""
STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}
