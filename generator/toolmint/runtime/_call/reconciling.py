"""Stage: ask the policy's `reconcile` function what came of a call that is in doubt."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime
from dis import opname
from functools import partial
from operator import attrgetter
from typing import Any

from .._context import CURRENT
from .._errors import CallError, NotDelivered, is_pause, misconfigured
from .._state.claims import Claim, Event
from .._state.settling import entry_for, settle
from .._tool.model import wire_value
from .._tool.results import as_typed, kept_copy
from .._tool.spec import Answer, Call
from . import credentials, ledger
from .attempts import pauses
from .invocation import Extras, Invocation, logger

_BY = "reconcile"
_RUN = attrgetter("owner", "expires_at", "doubted_at")


async def reconciled(
    call: Invocation,
    send: Callable[[Invocation], Awaitable[Any]],
    renew_claim: Callable[[], Awaitable[None]] | None,
) -> Any:
    """The claim stays running meanwhile, so that repeats wait for the answer."""
    policy, from_hooks = call.spec.policy, call.scope.made.copy()
    waits = pauses(policy, max(policy.retries, 1))
    while True:
        try:
            return await send(call)
        except CallError as error:
            if is_pause(error) or not call.may_have_run:
                raise
            doubt = error
        found = await _ask(call)
        if isinstance(found, Answer):
            await _note(call, "settle")
            return found.result
        if found is None or call.abandoned is not None:
            raise doubt
        call.is_in_doubt, call.scope.was_in_doubt = False, True
        call.tell_outer_calls(False)
        await _note(call, "release")
        if (pause := next(waits, None)) is None:
            raise found
        await call.driver.sleep(pause)
        if renew_claim is not None:
            await renew_claim()
        call.start_again(from_hooks)


async def on_repeat(call: Invocation, claim_id: str, claim: Claim) -> bool:
    """Return whether the claim should be looked at again."""
    if call.spec.policy.reconcile is None or claim.by_now().state != "unknown":
        return False
    may_yet_run, found = claim.may_yet_run, await _ask(call, (claim_id, claim))
    if found is None or (may_yet_run and not isinstance(found, Answer)):
        return False

    def require_same_run(now: Claim) -> None:
        """Another worker may have released the call too, and sent it since."""
        is_same = _RUN(now) == _RUN(claim)
        if now.state != "unknown" or not (is_same or isinstance(found, Answer)):
            raise LookupError

    def write(event: Event, result: object) -> None:
        try:
            entries = settle(call.store, claim_id, event, result, _BY, require_same_run)
        except LookupError:
            return
        ledger.append(call.services, *entries)

    if isinstance(found, Answer):
        await call.in_store(partial(write, "settle", kept_copy(found.result)))
    else:
        await call.in_store(partial(write, "release", None))
    return True


async def _ask(
    call: Invocation, earlier: tuple[str, Claim] | None = None
) -> Answer | NotDelivered | None:
    """The function works on a copy of the call, so that its own calls are not the handler's."""
    scope = call.scope.for_retry({})
    scope.is_fresh, scope.replays = True, False
    copy = replace(call, scope=scope, context=replace(call.context, _scope=scope), extras=Extras())
    token = CURRENT.set(copy.context)
    try:
        if (earlier[1] if earlier else scope).has_other_key:
            raise misconfigured(
                "It sent a request with another idempotency key than its reconcile function would "
                "get. Settle or release it yourself."
            )
        if earlier is not None:
            return await _finding(copy, await _as_it_left(copy, *earlier))
        return await _finding(copy, replace(copy.as_seen(), in_doubt_since=datetime.now(UTC)))
    except Exception as error:  # A pause too: each lookup is new, so no answer would fit it.
        if isinstance(error, CallError):
            credentials.hide_in(copy, error)
        if isinstance(error, NotDelivered) and _is_about_the_call(error):
            return NotDelivered(f"{call.spec.name} did not run: {error}")
        if isinstance(error, NotDelivered):
            error.add_note("To release a call, raise this in a function that is given the call.")
        logger.warning("A call of %s stays in doubt", call.spec.name, exc_info=error)
        return None
    finally:
        CURRENT.reset(token)


async def _as_it_left(call: Invocation, claim_id: str, claim: Claim) -> Call:
    """Give the copy the key and arguments of the claim, which may be that of another call."""
    is_edited = claim.decision is not None and claim.decision["edited_args"] is not None
    if claim.sent is None and (is_edited or any(hook.before for hook in call.services.hooks)):
        raise misconfigured(
            "It was sent before its policy had a reconcile function, and what a hook or a reviewer "
            "made of its arguments was not kept. Settle or release it yourself."
        )
    call.args = claim.sent["args"] if claim.sent else call.scope.arguments
    call.scope.adopted_id = claim_id
    if call.spec.credentials:
        await credentials.added(call)  # Only so that they are hidden in what is found.
    context = replace(
        call.context, call_id=claim.call_id, run_id=claim.run_id, thread_id=claim.thread_id
    )
    since = datetime.fromtimestamp(claim.in_doubt_since, UTC)
    return replace(call.as_seen(), context=context, in_doubt_since=since)


async def _finding(call: Invocation, seen: Call) -> Answer | None:
    policy = call.spec.policy
    assert policy.reconcile is not None
    found = await call.consult("reconcile function", policy.reconcile, seen, timeout=policy.timeout)
    if found is None:
        return None
    if not isinstance(found, Answer):
        kind = type(found).__name__
        raise misconfigured(f"The reconcile function returned a {kind}, not an Answer or None.")
    result = credentials.hidden(call, wire_value(found.result))
    as_typed(call.spec.definition, result)  # It must do for a result of the tool itself.
    return Answer(result)


def _is_about_the_call(error: NotDelivered) -> bool:
    """Sessions and clients raise it too, about the lookup. But they are not given the call."""
    origin = error.__traceback__
    while origin and origin.tb_next:
        origin = origin.tb_next
    # An error that was set on a future begins where it is awaited, and not at a `raise`.
    if origin is None or opname[origin.tb_frame.f_code.co_code[origin.tb_lasti]] != "RAISE_VARARGS":
        return False
    values = [
        each if type(each) is tuple else (each,) for each in origin.tb_frame.f_locals.values()
    ]
    return any(isinstance(it, Call) and it.in_doubt_since for each in values for it in each)


async def _note(call: Invocation, event: Event) -> None:
    entry = entry_for(event, _BY, **ledger.ids_of(call))
    await call.finish(ledger.append, call.services, entry)
