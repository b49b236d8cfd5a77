"""Every call passes through here."""

import asyncio
import inspect
from functools import cache
from typing import Any, Self

from ._context import CallContext
from ._errors import CallError, ToolFailed, invalid_arguments
from ._registry import Registry, ToolSpec
from ._schema import Mismatch, accepted
from ._sessions import is_async


class Executor:
    def __init__(self, registry: Registry | None = None) -> None:
        self.registry = Registry() if registry is None else registry

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _execute(self, spec: ToolSpec, arguments: object, context: CallContext) -> Any:
        checked = _checked(spec, arguments)
        try:
            result = spec.handler(checked, context)
            return asyncio.run(result) if inspect.iscoroutine(result) else result
        except CallError:
            raise
        except Exception as error:
            raise ToolFailed(f"{spec.name} failed.") from error

    async def _aexecute(self, spec: ToolSpec, arguments: object, context: CallContext) -> Any:
        if not is_async(spec.handler):
            return await asyncio.to_thread(self._execute, spec, arguments, context)
        checked = _checked(spec, arguments)
        try:
            return await spec.handler(checked, context)
        except CallError:
            raise
        except Exception as error:
            raise ToolFailed(f"{spec.name} failed.") from error


def _checked(spec: ToolSpec, arguments: object) -> Any:
    try:
        return accepted(spec.definition.input_schema, arguments)
    except Mismatch as error:
        raise invalid_arguments(spec.name, error.violations) from None


@cache
def default_executor() -> Executor:
    return Executor()
