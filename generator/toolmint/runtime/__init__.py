"""What generated code runs on. It imports neither LangChain nor the generator."""

from ._approval import ApprovalRequest, Decision
from ._context import CallContext, current_context
from ._deferred import DeferredApproval
from ._definition import ToolDefinition
from ._envelope import EnvelopeSession
from ._errors import (
    ApprovalDenied,
    ApprovalPending,
    CallError,
    GuardrailBlocked,
    OutcomeUnknown,
    RunLimitExceeded,
    ToolArgsInvalid,
    ToolError,
    ToolFailed,
    ToolNotFound,
    ToolResultInvalid,
    ToolTimeout,
)
from ._executor import Executor, default_executor
from ._hooks import Answer, Call, Hook
from ._model import Model, Nullable, Sent
from ._policy import Policy
from ._registry import Registry, ToolSpec
from ._rich import RichResult
from ._schema import Schema
from ._sessions import BaseHandlers, Handler, Session, ToolIndex
from ._settling import UnsettledCall
from ._store import LedgerEntry, MemoryStore, Store

__all__ = [
    "Answer",
    "ApprovalDenied",
    "ApprovalPending",
    "ApprovalRequest",
    "BaseHandlers",
    "Call",
    "CallContext",
    "CallError",
    "Decision",
    "DeferredApproval",
    "EnvelopeSession",
    "Executor",
    "GuardrailBlocked",
    "Handler",
    "Hook",
    "LedgerEntry",
    "MemoryStore",
    "Model",
    "Nullable",
    "OutcomeUnknown",
    "Policy",
    "Registry",
    "RichResult",
    "RunLimitExceeded",
    "Schema",
    "Sent",
    "Session",
    "Store",
    "ToolArgsInvalid",
    "ToolDefinition",
    "ToolError",
    "ToolFailed",
    "ToolIndex",
    "ToolNotFound",
    "ToolResultInvalid",
    "ToolSpec",
    "ToolTimeout",
    "UnsettledCall",
    "current_context",
    "default_executor",
]
