"""All that integrations may use of the runtime beyond its public names. It is not for users."""

from ._call.approval import StoredPort, is_gated, require_stable_run
from ._call.lookup import find, suggestion
from ._context import Scope, fresh_id, fresh_run_id
from ._errors import Refusal, is_control_flow
from ._state.claims import CLAIMS
from ._state.store import Change, Outcome, Record, unchanged
from ._tool.definition import ArgsT, ResultT
from ._tool.results import as_json, as_json_or_text, as_text, as_typed
from ._tool.rich import parsed
from ._tool.sessions import JsonHandler, session_handler, typed_handler
from ._waiting.drivers import is_async
from ._waiting.threads import BackgroundLoop, in_thread

__all__ = [
    "CLAIMS",
    "ArgsT",
    "BackgroundLoop",
    "Change",
    "JsonHandler",
    "Outcome",
    "Record",
    "Refusal",
    "ResultT",
    "Scope",
    "StoredPort",
    "as_json",
    "as_json_or_text",
    "as_text",
    "as_typed",
    "find",
    "fresh_id",
    "fresh_run_id",
    "in_thread",
    "is_async",
    "is_control_flow",
    "is_gated",
    "parsed",
    "require_stable_run",
    "session_handler",
    "suggestion",
    "typed_handler",
    "unchanged",
]
