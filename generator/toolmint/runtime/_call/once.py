"""Stage: let a tool run once for each `once_per` key, whoever asks and wherever."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python
from toolmint._json import copy_json, digest, whole_number

from .._errors import RunLimitExceeded, misconfigured, telling_model
from .._http_replies import after_a_change
from .._state.claims import Claim, holder
from .._state.store import ONCE, Record
from .._tool.definition import signature_of
from .._tool.results import as_text, kept_copy, told_of
from .._tool.spec import server_behind
from . import hooks, older, reconciling
from .claiming import Claimer, request_of
from .delivery import is_same
from .endings import source_mark
from .invocation import Invocation


async def check(call: Invocation, claimer: Claimer) -> None:
    """Give the claimer the call's key, unless that is taken."""
    if (rule := call.spec.policy.once_per) is None:
        return
    name, args = call.spec.name, signature_of(call.spec.definition).with_defaults(call.args)
    bound = {each: call.args[each] for each in call.spec.definition.bound}
    if callable(rule):
        key = digest(name, await _own_key(call, args), *([_plain(bound)] if bound else []))
    else:  # Sending null in place of nothing must not make it another call.
        values = {each: args.get(each) for each in rule} | bound
        key = digest(name, _plain({k: v for k, v in values.items() if v is not None}))
    if call.scope.server:
        # One that was taken while the session had a single server may have been this one's.
        await _wait_until_free(call, claimer, key, may_tell=False)
        key = digest(key, call.scope.server)
    elif isinstance(server := server_behind(call.spec), str):  # And the other way round.
        await _wait_until_free(call, claimer, digest(key, server), may_tell=False)
    await _wait_until_free(call, claimer, key)
    earlier = await older.once_keys(call, partial(_own_key, call))
    for each in {digest(name, _plain(values)) for values in earlier} - {key}:
        # It may be another tenant's, so its result is not told.
        await _wait_until_free(call, claimer, each, may_tell=not (bound or call.scope.server))
    claimer.once_key = key


async def reserve(call: Invocation, claimer: Claimer) -> None:
    """The claim is running by now, so a worker that dies here keeps the key until it is settled."""
    key, mine = claimer.once_key, holder(claimer.key, claimer.claim, used=False)
    assert key is not None
    while True:
        last = await _wait_until_free(call, claimer, key)
        if last is not None and last["claim"] == claimer.key:  # It may be a later run's.
            claimer.require_own(await claimer.read(claimer.key))
        if await call.update(ONCE, key, partial(_replacing, last, mine)) == mine:
            return


def _replacing(last: Record | None, mine: Record, record: Record | None) -> Record | None:
    return mine if record == last else record


async def _own_key(call: Invocation, args: Any) -> Any:
    rule: Any = call.spec.policy.once_per
    seen = replace(call.as_seen(), args=copy_json(args))
    value = await call.consult("once_per function", rule, seen)
    no_key = f"{call.spec.name} did not run: its once_per function gave no key that JSON can hold."
    if value is None:
        raise misconfigured(no_key)
    try:
        digest(plain := _plain(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise misconfigured(no_key) from error
    return plain


def _plain(value: Any) -> Any:
    """Equal values give the same JSON in every process, which an object's own text would not."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=digest)
    if isinstance(value, str | int | float | None):
        return whole_number(value)
    return _plain(to_jsonable_python(value, bytes_mode="base64"))


async def _wait_until_free(
    call: Invocation, claimer: Claimer, key: str, *, may_tell: bool = True
) -> Record | None:
    """Return the record that no longer holds the key, if there is one."""
    name, pauses = call.spec.name, call.pauses()
    while record := await call.read(ONCE, key):
        if record["claim"] == claimer.key and not record["used"]:
            return record
        claim = await claimer.read(record["claim"])
        # A claim that has begun afresh has let go of the key, though it may be about to ask again.
        holding = claim if claim and claim.started_at == record["started_at"] else None
        if record["used"] or (claim and claim.once == key and claim.has_run):
            result = await _first_result(call, record["claim"], holding if may_tell else None)
            raise RunLimitExceeded(
                f"{name} did not run: it was already done, and may be done only once.{result}"
            )
        if claim and not (holding and (holding.is_live or holding.may_have_run)):
            return record
        if claim and may_tell and await _reconciled(call, record["claim"], claim):
            continue
        if not (claim and claim.is_live and (pause := next(pauses, None))):
            told = (
                f"{name} did not run: it was already started, and may be done only once. Whether "
                "that had its effect is not known yet."
            )
            advice = f"The claim {record['claim']} holds the key until it ends, or is released."
            raise telling_model(RunLimitExceeded(f"{told} {advice}"), told)
        await call.driver.sleep(pause)
    return None


async def _reconciled(call: Invocation, claim_id: str, claim: Claim) -> bool:
    """A call that asks for the very same counts as a repeat of the one that holds its key."""
    if call.spec.policy.reconcile is None or call.approval == "edited":
        return False
    return claim.request == request_of(call) and await reconciling.on_repeat(call, claim_id, claim)


async def _first_result(call: Invocation, claim_id: str, claim: Claim | None) -> str:
    if claim is None or claim.state != "done" or claim.error:
        return ""
    if (claim.principal, claim.source) != (call.context.principal, source_mark(call, claim_id)):
        return ""
    result = await hooks.after(call, kept_copy(claim.result))
    if hasattr(result, "goto"):  # A LangGraph `Command` holds state that no model was shown.
        return ""
    content = result.content if hasattr(result, "tool_call_id") else result
    artifact, definition = claim.artifact, call.spec.definition
    if artifact and not is_same(claim.result, result):
        artifact = after_a_change(artifact, claim.result)
    return (
        f" Its result was: {as_text(definition, content, artifact)}{told_of(definition, artifact)}"
    )
