"""The executor that every tool call passes through, with its policies, hooks, errors and stores.

Generated code runs on this module. It imports neither LangChain nor the generator.
"""

import sys

from ._approval import ApprovalRequest, Decision
from ._call.deferred import DeferredApproval
from ._call.executor import Executor, default_executor
from ._context import CallContext, current_context
from ._errors import (
    ApprovalDenied,
    ApprovalPending,
    CallError,
    GuardrailBlocked,
    NotDelivered,
    OutcomeUnknown,
    RunLimitExceeded,
    ToolArgsInvalid,
    ToolError,
    ToolFailed,
    ToolNotFound,
    ToolResultInvalid,
    ToolTimeout,
    WrongCaller,
)
from ._hooks import Hook
from ._state.memory import MemoryStore
from ._state.settling import UnsettledCall
from ._state.store import LedgerEntry, Store
from ._tool.definition import ToolDefinition
from ._tool.model import Base64, Model, Nullable, Sent
from ._tool.registry import Registry
from ._tool.result_model import ResultModel
from ._tool.rich import RichResult
from ._tool.schema import Schema
from ._tool.sessions import BaseHandlers, EnvelopeSession, Handler, Session, ToolIndex
from ._tool.spec import Answer, BoundValue, Call, Policy, ToolSpec

__all__ = [
    "Answer",
    "ApprovalDenied",
    "ApprovalPending",
    "ApprovalRequest",
    "Base64",
    "BaseHandlers",
    "BoundValue",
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
    "NotDelivered",
    "Nullable",
    "OutcomeUnknown",
    "Policy",
    "Registry",
    "ResultModel",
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
    "WrongCaller",
    "current_context",
    "default_executor",
]


# Stored data names these. A checkpoint of release 0.1 that holds a Policy, a RichResult, an
# UnsettledCall or a LedgerEntry finds its class by the module that had it then.
for _former in ("_policy", "_rich", "_settling", "_store"):
    sys.modules[f"{__name__}.{_former}"] = sys.modules[__name__]
