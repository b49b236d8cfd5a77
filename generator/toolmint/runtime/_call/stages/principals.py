"""Stage: find out whose call it is, and keep a graph's call with whoever it was first made for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from uuid import UUID

from toolmint._schema.values import digest

from ..._context import CURRENT, is_stable
from ..._errors import WrongCaller, misconfigured
from ..invocation import Invocation

_KIND = "askers"


async def identify(call: Invocation) -> None:
    function, outer = call.services.principal, call.scope.outer_principal
    if function is not None and outer is None:
        given = await call.consult("principal function", function, call.context)
        is_name = isinstance(given, str | int | UUID) and not isinstance(given, bool)
        if not (is_name and str(given).strip()):
            raise misconfigured(
                f"{call.spec.name} did not run: the principal function gave "
                f"{type(given).__name__ if given else repr(given)}, not a user's id."
            )
        call.context = replace(call.context, principal=str(given))
        CURRENT.set(call.context)
    if call.context.principal:
        call.scope.belong_to(call.context.principal)


async def require_same_principal(call: Invocation) -> None:
    """All the calls of one message are one principal's, also those that have not begun."""
    context, turn = call.context, call.scope.turn
    if turn is None or not context.principal or not is_stable(context.run_id):
        return
    if not await is_first(call, digest(turn), context.principal):
        raise WrongCaller(
            f"{call.spec.name} did not run: this call was made for another principal. Resume the "
            "graph with the asker's context, and name the approver in the answer's \"by\"."
        )


async def require_same_bound(call: Invocation, values: Mapping[str, Any]) -> None:
    """With other values it would be another call, and so would run again."""
    context, turn = call.context, call.scope.turn
    if turn is not None and is_stable(context.run_id) and not call.spec.read_only:
        shared = call.scope.place if call.is_shared else None  # Strangers may use the same ids.
        key = digest(turn, context.call_id, call.spec.name, shared)
        if not await is_first(call, key, digest(values)):
            raise WrongCaller(
                f"{call.spec.name} did not run: its bound arguments have changed since the call "
                "was first made. Resume the graph with the context that it had then."
            )


async def is_first(call: Invocation, key: str, mark: str) -> bool:
    """Whether this mark is the first, or the same as the first, under the key."""
    mine = {"mark": mark, "run_id": call.context.run_id, "thread_id": call.context.thread_id}
    record = await call.update(call.services.store, _KIND, key, lambda old: old or mine)
    return record is not None and record["mark"] == mark
