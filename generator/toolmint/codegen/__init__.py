"""The generator. Only the names listed here are public."""

from .api import GeneratedModule, GeneratedPackage, generate_package, generate_tool, generate_type
from .problems import GenerationError, Problem

__all__ = [
    "GeneratedModule",
    "GeneratedPackage",
    "GenerationError",
    "Problem",
    "generate_package",
    "generate_tool",
    "generate_type",
]
