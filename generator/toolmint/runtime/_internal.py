"""All that integrations may use of the runtime beyond its public names. It is not for users."""

# mypy: implicit-reexport=True
# ruff: noqa: F401

from ._approval import Response
from ._call import older
from ._call.approval import asking, require_stable_run
from ._call.delivery import (
    attach,
    attached_to,
    delivering,
    narrow_sharing,
    note_keys,
    note_login,
    request_key,
    server_of,
    spec_of,
    was_in_doubt,
)
from ._call.executor import (
    arun_spec,
    executor_for,
    has_chosen_store,
    require_fit,
    run_spec,
    store_of,
)
from ._call.invocation import Extras, Invocation
from ._call.replay import forget
from ._context import filled_in, fresh_id, fresh_run_id, scope_of, task_of
from ._errors import (
    HttpError,
    Refusal,
    Responded,
    artifact_of,
    busy,
    copy_of,
    invalid_arguments,
    is_control_flow,
    is_pause,
    misconfigured,
    model_text,
    operator_text,
    own_model_text,
    telling_model,
    wait_of,
    with_artifact,
    wrong_principal,
)
from ._http_replies import HTTP, NUMBERS, Headers
from ._scopes import NO_ORIGIN, Origin, Sharing, Task
from ._state.claims import CLAIMS, has_lapsed, new_owner
from ._state.inbox import (
    INBOX,
    Checkpoint,
    ReadCheckpoint,
    drop_abandoned,
    drop_question,
    keep_questions,
    note_question,
    waiting_questions,
)
from ._state.store import NEW_KEYS_ONLY, ONCE, Change, Outcome, Record, Together, Update, unchanged
from ._tool.annotations import fields_of, is_model, members_of
from ._tool.definition import ArgsT, ResultT, signature_of
from ._tool.registry import add_lazily, find, hand_to
from ._tool.result_model import faults_in
from ._tool.results import as_json, as_json_or_text, as_text, as_typed, kept_copy, told_of
from ._tool.rich import as_file, file_block, is_for_model
from ._tool.schema import choice_of, has_strict_integers, validators_of
from ._tool.sessions import index_of, innermost, session_handler, typed_handler
from ._tool.spec import backend_token, token_of, with_default_policy
from ._waiting.drivers import AsyncDriver, Expired, is_async, like, then
from ._waiting.forking import fork_safe_lock
from ._waiting.threads import BackgroundLoop, in_thread, waiting_since
