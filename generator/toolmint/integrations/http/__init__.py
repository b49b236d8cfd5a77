"""Run tools that were generated from an OpenAPI description on the API itself.

It needs the `http` extra.
"""

try:
    from ._session import HttpSession
except ImportError as error:
    raise ImportError(
        "This needs httpx2. Add the http extra to toolmint or toolmint-runtime."
    ) from error

from toolmint.runtime._internal import HttpError

__all__ = ["HttpError", "HttpSession"]
