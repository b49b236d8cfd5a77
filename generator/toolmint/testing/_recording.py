"""A session that writes down a real one's calls, or plays them back."""

import inspect
import json
import os
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any, Self

from toolmint._documents.files import display, names_yaml, parse_documents, replace_file
from toolmint._documents.recordings import (
    FORMAT,
    Line,
    call_key,
    lines_of,
    read_recording,
    recording_text,
)
from toolmint._problems import Report
from toolmint._text import cut
from toolmint.runtime import CallContext, NotDelivered, Session, ToolTimeout
from toolmint.runtime._internal import (
    attached_to,
    delivering,
    is_pause,
    like,
    signature_of,
    spec_of,
)

from ._errors import BadTest
from ._hiding import Placeholders, Redact, redacted
from ._outcomes import hidden, of_error, of_result, replayed

_LONGEST_CALL = 2000


class NotRecorded(NotDelivered, AssertionError):
    """A `Recording` that is replaying has no reply left for a call.

    Leaving the `with` block raises it again, so the test fails even if something caught it.
    """

    _model_text = None


class Recording:
    """A session for tests that records a real session's calls to a file, or replays that file.

    It works only inside `with` or `async with`. With a `session`, it passes each call on, and
    writes `path` as JSON Lines when the block ends without an error. Without one, it replays
    `path`, and raises `FileNotFoundError` if that is missing or `ValueError` if it is malformed.

    `redact` gets every value and key in a call and its reply, and returns it or what to write in
    its place. It is also applied before a call is matched. Bound arguments and credentials are
    never written.
    """

    execute: Callable[[str, dict[str, Any], CallContext], Any]
    """Runs one call on the real session, or returns its recorded reply. A toolkit calls this for
    you. In a replay it raises `NotRecorded` if no reply is left."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        session: Session | None = None,
        *,
        redact: Redact | None = None,
    ) -> None:
        self._path, self._session, self._redact = Path(path).absolute(), session, redact
        self._wrapped = session
        if names_yaml(self._path):
            raise ValueError(f"{display(self._path)}: a recording is JSON Lines. Name it .jsonl.")
        self._lock = threading.Lock()
        self._was_entered = False
        self._format = FORMAT
        self._lines: list[Line] | None = None
        self._replies: dict[tuple[str, str], list[Line]] = {}
        self._played = Counter[tuple[str, str]]()
        self._faults: list[Exception] = []
        if session is None:
            self._load()
        self.execute = self._replay if session is None else like(session.execute, self._pass_on)

    def __enter__(self) -> Self:
        if self._lines is not None or (self._was_entered and self._session is not None):
            raise RuntimeError("This Recording has been entered before. Make one for each block.")
        self._was_entered = True
        self._lines, self._played, self._faults = [], Counter(), []
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._lock:
            lines, self._lines = self._lines or [], None
        others = list({str(each): each for each in self._faults if each is not error}.values())
        if error is not None:
            for each in (each for each in others if str(each) != str(error)):
                error.add_note(str(each))
        elif others:
            raise others[0] if self._session else NotRecorded("\n".join(map(str, others)))
        elif self._session is not None:
            self._write(recording_text(line for line in lines if len(line) > 2))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _write(self, text: str) -> None:
        report = Report()
        if documents := parse_documents(text.encode(), report, is_yaml=False):
            lines_of(documents, report)
        if report.failed:
            cause = f"it could not be replayed: {report.problems[0].message}"
            raise ValueError(f"{display(self._path)} was not written, as {cause}.")
        replace_file(self._path, text, report)
        if report.failed:
            raise OSError(f"{display(self._path)}: {report.problems[0].message}.")

    def _load(self) -> None:
        if not self._path.exists():
            advice = "To make it, pass the real session once: Recording(path, session=...)."
            raise FileNotFoundError(f"There is no recording at {display(self._path)}. {advice}")
        report = Report(display(self._path))
        lines, self._format = read_recording(self._path, report)
        for line in lines:
            self._replies.setdefault(call_key(line["tool"], line["arguments"]), []).append(line)
        if report.failed:
            raise ValueError(str(report.problems[0]))

    def _begin(
        self, name: str, arguments: dict[str, Any], context: CallContext | None
    ) -> tuple[Line, Placeholders]:
        """The call as the file has it, and its bound values."""
        if self._lines is None:
            raise BadTest(f"{name} did not run: a Recording works only inside `with`.")
        spec = context and spec_of(context)
        names = signature_of(spec.definition).supplied if spec else ()
        supplied = {k: v for k, v in arguments.items() if k in names}
        bound = Placeholders(supplied, escapes=self._format > 1)
        kept = _in_order(redacted({k: v for k, v in arguments.items() if k not in names}, None))
        kept = _in_order(bound.hide(redacted(kept, self._redact)))
        return {"tool": name, "arguments": kept}, bound

    def _replay(self, name: str, arguments: dict[str, Any], context: CallContext, /) -> Any:
        call, bound = self._begin(name, arguments, context)
        key = call_key(name, call["arguments"])
        with self._lock:
            number = self._played[key]
            self._played[key] += 1
        if number < len(replies := self._replies.get(key, [])):
            spec = context and spec_of(context)
            with delivering(context):
                is_write = not (spec and spec.read_only)
                return replayed(replies[number], bound, context, is_write=is_write)
        if replies:
            cause = f"It was recorded {'once' if len(replies) == 1 else f'{len(replies)} times'}"
            cause += ", and those replies are used up."
        else:
            cause = self._nearest(key)
        message = f"{display(self._path)} has no reply to {_shown(key)}. {cause}"
        self._faults.append(fault := NotRecorded(message))
        raise fault

    def _nearest(self, key: tuple[str, str]) -> str:
        def likeness(other: tuple[str, str]) -> tuple[bool, float]:
            return other[0] == key[0], SequenceMatcher(None, _shown(key), _shown(other)).ratio()

        nearest = max(self._replies, key=likeness, default=None)
        return f"The nearest recorded call is {_shown(nearest)}." if nearest else "It has no calls."

    def _pass_on(self, name: str, arguments: dict[str, Any], context: CallContext, /) -> Any:
        assert self._session is not None
        started, lines = time.monotonic(), self._lines
        call, bound = self._begin(name, arguments, context)
        assert lines is not None
        limit, timeout = _time_limit(name, context)
        with self._lock:
            place = len(lines)  # Repeats keep the order in which they began.
            lines.append(call | of_error(timeout))  # It stands unless the attempt ends in time.

        def note(outcome: Callable[[], Line], within: float | None = None) -> None:
            line, faults = call, []
            try:
                line = call | hidden(outcome(), self._redact, bound)
            except Exception as error:  # The call has run, so this waits for the end of the block.
                faults.append(error)
            if within is not None and time.monotonic() - started >= within:
                # The executor would take a late result in place of a retry, and a replay could not.
                raise timeout
            with self._lock:
                if self._lines is lines:
                    lines[place] = line
                    self._faults += faults

        async def awaited(pending: Awaitable[Any]) -> Any:
            try:
                result = await pending
            except Exception as error:
                note(partial(_failure, error))
                raise
            note(partial(_success, result, context))
            return result

        try:
            result = self._session.execute(name, arguments, context)
        except Exception as error:
            note(partial(_failure, error), limit)
            raise
        if inspect.isawaitable(result):  # If it takes too long, the executor cancels it.
            return awaited(result)
        note(partial(_success, result, context), limit)
        return result


def _time_limit(name: str, context: CallContext | None) -> tuple[float | None, ToolTimeout]:
    """An attempt's seconds, and what the executor raises once they are up."""
    spec = spec_of(context) if context else None
    limit = spec.policy.timeout if spec else None
    after = "" if limit is None else f" after {limit:g} s"
    message = f"{spec.name if spec else name} timed out{after}. It may still have had its effect."
    return limit, ToolTimeout(message)


def _success(result: Any, context: CallContext | None) -> Line:
    return of_result(result, attached_to(result, context))


def _failure(error: Exception) -> Line:
    """A call that has only paused is made again, and has no outcome yet."""
    return {} if is_pause(error) else of_error(error)


def _in_order(value: Any) -> Any:
    return json.loads(json.dumps(value, sort_keys=True))


def _shown(key: tuple[str, str]) -> str:
    return cut(" ".join(key), _LONGEST_CALL)
