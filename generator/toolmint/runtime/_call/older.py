"""Find what was stored for a call under another key: by releases up to 0.2, or by other settings.

Nothing is ever written under those keys. A store that was made since says so, and is not searched.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice, product
from typing import Any

from toolmint._json import digest

from .._errors import CallError
from .._state.claims import CLAIMS, OPERATOR, Claim
from .._state.memory import MemoryStore
from .._state.store import NEW_KEYS_ONLY, Record
from .._tool.definition import signature_of
from .._tool.results import as_json_or_text
from .invocation import Invocation
from .validation import values_of

_ASKERS, _QUESTIONS = "askers", "questions"
_MAX_SPELLINGS = 64


async def claim_key(call: Invocation, sent: object) -> str | None:
    scope, task, origin = call.scope, call.task, call.origin
    is_resumed = task is not None and task.is_resumed and scope.identity.origin is not None
    if not (is_resumed or scope.principal or call.spec.credentials or origin.older_arguments):
        return None
    identities, arguments = [scope.identity], [scope.arguments]
    if is_resumed and call.spec.definition.bound and isinstance(sent, dict):
        arguments.append(sent)  # They may have been bound while the thread was paused.
    if origin.older_arguments is not None:  # As it was read without the strict view.
        arguments.append(origin.older_arguments)
    if await _has_older_keys(call):
        if task is not None and is_resumed:
            is_direct = scope.within is task
            name = call.context.call_id if is_direct else scope.identity.call
            marks = filter(None, (origin.older_message, task.run_key))
            identities += [scope.identity._replace(origin=each, call=name) for each in marks]
        if isinstance(scope.arguments, dict) and (credentials := await _once_bound(call)):
            arguments.append(scope.arguments | credentials)
    current = scope.id
    for identity, each, principal in product(
        identities, arguments, dict.fromkeys([scope.principal, None])
    ):
        key = scope.id_of(identity, each, principal)
        if key == current or not await call.read(CLAIMS, key):
            continue
        if principal == scope.principal or await _is_first_to_repeat(call, key):
            return key
    return None


def claim_of(record: Record) -> Claim:
    """Format 1 did not say whether approval had been asked for. Its owners name no process."""
    claim = Claim.from_record(record)
    is_format_1 = "@" not in claim.owner and claim.owner != OPERATOR
    return claim.changed(asked=True) if is_format_1 else claim


async def once_keys(call: Invocation, key_of: Callable[[Any], Awaitable[Any]]) -> list[Any]:
    """The values of `once_per` keys had no defaults, and a function's had no bound values."""
    if not await _has_older_keys(call):
        return []
    rule, args = call.spec.policy.once_per, call.args
    filled, defaults = map(signature_of(call.spec.definition).with_defaults, (args, {}))
    if callable(rule):
        bare = {k: v for k, v in args.items() if k not in defaults or v != defaults[k]}
        found = []
        for each in {digest(each): each for each in (args, filled, bare)}.values():
            with suppress(CallError):  # It needs a key that this spelling lacks.
                found.append(await key_of(each))
        return found
    spellings = {
        name: [args.get(name), filled.get(name)]
        + ([None] if filled.get(name) == defaults.get(name) else [])
        for name in rule or ()
    }
    spellings |= {name: [args[name]] for name in call.spec.definition.bound}
    spellings |= {name: [None, value] for name, value in (await _once_bound(call)).items()}
    distinct = [{digest(each): each for each in values}.values() for values in spellings.values()]
    return [
        {name: value for name, value in zip(spellings, values, strict=True) if value is not None}
        for values in islice(product(*distinct), _MAX_SPELLINGS)
    ]


async def first_principal(call: Invocation) -> str | None:
    """Whose a paused thread is was kept for each message or task."""
    task = call.task
    if task is None or not await _has_older_keys(call):
        return None
    for origin in filter(None, (call.origin.message, task.run_key)):
        if record := await call.read(_ASKERS, digest((call.scope.identity.run, origin))):
            return str(record["mark"])
    return None


async def questions_of_task(call: Invocation) -> int:
    """How many the task put through `interrupt`, which keeps their answers in the checkpoint."""
    task = call.task
    if task is None or not await _has_older_keys(call):
        return 0
    record = await call.read(_QUESTIONS, digest(task.run_key))
    return len({question for _, _, question in record["asked"]}) if record else 0


async def _has_older_keys(call: Invocation) -> bool:
    process = call.services.process()
    if process.has_older_keys is None:
        is_new = isinstance(call.store, MemoryStore) or await call.read(*NEW_KEYS_ONLY)
        process.has_older_keys = not is_new
    return process.has_older_keys


async def _once_bound(call: Invocation) -> dict[str, Any]:
    """Credentials had to be bound, and so were part of every key."""
    with suppress(CallError):
        values = await values_of(call, call.spec.definition.credentials, call.spec.credentials)
        return dict(as_json_or_text(values))
    return {}


async def _is_first_to_repeat(call: Invocation, key: str) -> bool:
    """A call that was made with no principal goes to the first who makes it again."""
    mine = {"mark": call.context.principal, **call.run_ids}
    record = await call.update(_ASKERS, key, lambda old: old or mine)
    return record is not None and record["mark"] == call.context.principal
