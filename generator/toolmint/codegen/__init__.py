"""The generator. Only the names listed here are public."""

from toolmint._catalog.problems import GenerationError, Problem

from .api import GeneratedModule, GeneratedPackage, generate_package, generate_tool, generate_type

__all__ = [
    "GeneratedModule",
    "GeneratedPackage",
    "GenerationError",
    "Problem",
    "generate_package",
    "generate_tool",
    "generate_type",
]
