"""All that integrations may use of the runtime beyond its public names. It is not for users."""

# mypy: implicit-reexport=True
# ruff: noqa: F401

from ._call.approval import StoredPort, require_stable_run
from ._call.lookup import find
from ._context import Scope, fresh_id, fresh_run_id
from ._errors import Refusal, is_control_flow
from ._state.claims import CLAIMS
from ._state.store import Change, Outcome, Record, unchanged
from ._tool.definition import ArgsT, ResultT
from ._tool.results import as_json, as_json_or_text, as_text, as_typed
from ._tool.sessions import session_handler, typed_handler
from ._waiting.drivers import is_async
from ._waiting.threads import BackgroundLoop, in_thread
