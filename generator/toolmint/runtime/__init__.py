"""What generated code runs on. It imports neither LangChain nor the generator."""

from ._context import CallContext
from ._definition import ToolDefinition
from ._errors import CallError, ToolArgsInvalid, ToolError, ToolFailed, ToolResultInvalid
from ._executor import Executor, default_executor
from ._model import Model, Nullable
from ._policy import Policy
from ._registry import Registry, ToolSpec
from ._schema import Schema
from ._sessions import BaseHandlers, Handler, Session, ToolIndex

__all__ = [
    "BaseHandlers",
    "CallContext",
    "CallError",
    "Executor",
    "Handler",
    "Model",
    "Nullable",
    "Policy",
    "Registry",
    "Schema",
    "Session",
    "ToolArgsInvalid",
    "ToolDefinition",
    "ToolError",
    "ToolFailed",
    "ToolIndex",
    "ToolResultInvalid",
    "ToolSpec",
    "default_executor",
]
