"""The generator as Python functions, for build scripts that do not use the command line."""

from toolmint._problems import GenerationError, Problem

from ._api import GeneratedModule, GeneratedPackage, generate_package, generate_tool, generate_type

__all__ = [
    "GeneratedModule",
    "GeneratedPackage",
    "GenerationError",
    "Problem",
    "generate_package",
    "generate_tool",
    "generate_type",
]
