"""What a script has done, in this run and in earlier ones, beyond what its executors replay."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from toolmint._json import compact_json
from toolmint.integrations.langchain._shortening import shortened
from toolmint.runtime import CallContext, CallError, Executor
from toolmint.runtime._internal import Record, as_json_or_text, misconfigured, store_of

from ._sandbox import Request

_KIND = "scripts"
_UNSURE = "an error, but may have had its effect"
_NOT_SHOWN = "\nAn earlier run of this call made writes that are not shown."
_CHARS_OF_ARGUMENTS, _CHARS_OF_RESULT = 400, 200


class History:
    """Writes are known by their place among the script's calls.

    Only in a saved graph is a resume sure to be the asker's own. Elsewhere, no more than their
    places are stored.
    """

    def __init__(self, key: str, context: CallContext, *, is_saved: bool) -> None:
        self._key, self._is_saved = key, is_saved
        self._ids = {"run_id": context.run_id, "thread_id": context.thread_id}
        self.writes: dict[str, list[str]] = {}
        """Each call, and how it ended. Empty for one whose place alone is known."""

    def begin(self, executors: Iterable[Executor]) -> datetime:
        """Read what earlier runs did, and return when the first began."""
        records = [self._store(each, {}) for each in executors]
        for record in records:
            self.writes |= record["writes"]
        return datetime.fromtimestamp(min(record["started"] for record in records), UTC)

    def add_write(self, executor: Executor, place: int, request: Request, value: Any) -> None:
        """A resume may fail before it comes to this write, and the model must still be told."""
        result = _UNSURE if isinstance(value, CallError) else _short(value, _CHARS_OF_RESULT)
        self.writes[str(place)] = line = [_shown(request), result]
        self._store(executor, {str(place): line if self._is_saved else []})

    def report(self, limit: int, *, may_tell_all: bool) -> str:
        writes = [line for place in sorted(self.writes, key=int) if (line := self.writes[place])]
        others = _NOT_SHOWN if len(writes) < len(self.writes) else ""
        if not writes:
            return others or "\nIt made no writes."
        lines = [f"- {call} gave {result}" for call, result in writes]
        if not may_tell_all:
            lines = [f"- {call.partition('(')[0]}(...), in an earlier run" for call, _ in writes]
        elif sum(map(len, lines)) > limit:
            lines = [
                f"- {call} gave {end}" if end == _UNSURE else f"- {call}" for call, end in writes
            ]
        heading = "\nThese writes were made, and stand. Do not make them again:"
        return "\n".join([heading, *lines]) + others

    def _store(self, executor: Executor, new: Record) -> Record:
        def added(record: Record | None) -> Record:
            record = record or {"started": time.time(), "writes": {}, **self._ids}
            is_known = new.items() <= record["writes"].items()
            return record if is_known else {**record, "writes": {**record["writes"], **new}}

        try:
            record = store_of(executor).update(_KIND, self._key, added)
        except Exception as error:
            report = self.report(0, may_tell_all=bool(new))
            raise misconfigured(f"The script was stopped: its store failed.{report}") from error
        assert record is not None
        return record


def _shown(request: Request) -> str:
    """If they must be cut, the short arguments come first, since ids are among them."""
    arguments = as_json_or_text(request.arguments)
    if len(compact_json(arguments)) > _CHARS_OF_ARGUMENTS and isinstance(arguments, dict):
        arguments = dict(sorted(arguments.items(), key=lambda item: len(compact_json(item))))
    return f"{request.name}({_short(arguments, _CHARS_OF_ARGUMENTS)})"


def _short(value: Any, limit: int) -> str:
    return shortened(compact_json(as_json_or_text(value)), limit)
