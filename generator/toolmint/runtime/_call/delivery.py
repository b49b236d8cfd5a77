"""What a session learns from the executor about a call, and what it reports back."""

from asyncio import CancelledError, wrap_future
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from toolmint._json import digest

from .._context import CallContext, current_context, scope_of
from .._errors import NotDelivered, ToolResultInvalid, says_no_effect
from .._scopes import CallScope, Effect, Sharing
from .._tool.results import kept_copy
from .._tool.spec import ToolSpec, runs_on
from .._waiting.threads import in_thread


def _own_or_current(context: CallContext | None) -> CallScope | None:
    scopes = (scope_of(each) for each in (context, current_context()) if each is not None)
    return next(filter(None, scopes), None)


def spec_of(context: CallContext) -> ToolSpec | None:
    """The tool that is being called, if an executor made this context."""
    scope = scope_of(context)
    spec: ToolSpec | None = scope.spec if scope else None
    return spec


def request_key(context: CallContext, arguments: Mapping[str, Any]) -> str:
    """A wrapper may make other requests of one call. Their keys begin as the call's own does."""
    if (scope := scope_of(context)) is None:
        return context.idempotency_key
    key, request = scope.id, {k: v for k, v in arguments.items() if k not in scope.spec.credentials}
    is_own = digest(request) == digest(scope.sent)
    return scope.as_key(key if is_own else key[:16] + digest(key, request)[:16])


async def note_keys(context: CallContext, keys: Sequence[str]) -> None:
    """Those of a request that is about to leave. A crash must not hide one that is not its own."""
    if (scope := scope_of(context)) is None or not keys:
        return
    is_own = all(key == context.idempotency_key for key in keys)
    if Effect.REPLY not in [*scope.effects.values()]:
        if not is_own and scope.spec.policy.reconcile is not None and not scope.spec.read_only:
            raise NotDelivered(
                f"{scope.spec.name} did not run: it would not have the idempotency key that its "
                "reconcile function gets. Leave that header to the session, or to its "
                "idempotency_header, and change arguments in a before-hook, not in a wrapper."
            )
        scope.sent_key = keys[0]
    scope.has_other_key |= not is_own
    if not is_own and scope.store_key is not None and not scope.spec.read_only:
        try:
            await wrap_future(in_thread(scope.store_key, scope.sent_key))
        except Exception as error:
            raise NotDelivered(f"{scope.spec.name} did not run: its store failed.") from error


def was_in_doubt(context: CallContext) -> bool:
    """Whether an earlier attempt at this call may have reached the server."""
    scope = scope_of(context)
    return scope is not None and scope.was_in_doubt


@contextmanager
def delivering(
    context: CallContext | None, session: object = None, withdraw: Callable[[], bool] | None = None
) -> Iterator[None]:
    """Wraps a session's request, so that no handler around it can deny what came of it.

    If it is cancelled, `withdraw` returns whether it was stopped before it left.
    """
    scope, request = _own_or_current(context), object()
    effects = scope.effects if scope else {}
    effects[request] = Effect.UNKNOWN
    try:
        yield
    except BaseException as error:
        if says_no_effect(error):
            effects[request] = Effect.NONE
        elif isinstance(error, ToolResultInvalid):
            effects[request] = Effect.REPLY
        elif isinstance(error, CancelledError) and withdraw and withdraw() and scope:
            effects[request] = Effect.NONE
            # A handler of users' own may have had an effect by other means.
            scope.is_withdrawn = runs_on(scope.spec, session)
        raise
    effects[request] = Effect.REPLY


def note_login(
    context: CallContext | None, session: object, *, fixed: bool, per_call: bool
) -> None:
    """A session's `_source` keeps its fixed credentials apart, but only for a tool that sees it."""
    if (scope := _own_or_current(context)) is None:
        return
    for each in (scope, *scope.outer):
        is_own = runs_on(each.spec, session)
        each.is_wrapped = each.is_wrapped or not is_own
        if per_call or (fixed and not is_own):
            each.sharing = max(each.sharing, Sharing.SAME_PRINCIPAL)


def server_of(context: CallContext, session: object) -> str | None:
    """For a session with a server for each call: the one that the call's keys were made for."""
    if (scope := scope_of(context)) is None:
        return None
    if runs_on(scope.spec, session):
        for each in scope.outer:
            each.sharing = Sharing.NOBODY
        return scope.server
    if scope.spec.policy.once_per is not None:
        raise NotDelivered(
            f"{scope.spec.name} did not run: behind a wrapper, its once_per key cannot tell the "
            "servers of a base_url function apart. Give the toolkit the session itself."
        )
    scope.narrow(Sharing.NOBODY)
    return None


def narrow_sharing(context: CallContext, sharing: Sharing) -> None:
    """For a handler whose result depends on more than its arguments."""
    if scope := _own_or_current(context):
        scope.narrow(sharing)


def attach(result: Any, artifact: dict[str, Any], context: CallContext | None) -> None:
    """Keep what a result has no place for.

    No hook sees the artifact, so none could redact it. It is dropped if the result is changed.
    """
    if scope := _own_or_current(context):
        scope.attached = kept_copy(result), artifact


def attached_to(result: Any, context: CallContext | None) -> dict[str, Any] | None:
    scope = _own_or_current(context)
    if scope and scope.attached and is_same(scope.attached[0], result):
        return scope.attached[1]
    return None


def is_same(before: Any, after: Any) -> bool:
    try:
        return type(before) is type(after) and bool(before == after)
    except Exception:  # Users' objects, such as arrays, may refuse to be compared.
        return False
