"""A call's result or error as a line of a recording, and back."""

import builtins
import copy
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.tools import ToolException
from toolmint import runtime
from toolmint._documents.recordings import Line
from toolmint._json import Violation
from toolmint._numbers import still_in
from toolmint.runtime import (
    CallContext,
    CallError,
    OutcomeUnknown,
    RichResult,
    ToolArgsInvalid,
    ToolResultInvalid,
)
from toolmint.runtime._internal import (
    NUMBERS,
    HttpError,
    as_json_or_text,
    attach,
    busy,
    own_model_text,
    telling_model,
    wait_of,
    with_artifact,
)

from ._hiding import Placeholders, Redact, applied, redacted

_CALL_ERRORS = {
    name: kind
    for name, kind in (vars(runtime) | {"HttpError": HttpError}).items()
    if isinstance(kind, type) and issubclass(kind, CallError)
}


def of_result(result: Any, artifact: Any) -> Line:
    if isinstance(result, RichResult):
        parts = {"content": result.content, "data": result.data, "show_images": result.show_images}
        line: Line = {"rich_result": {key: as_json_or_text(part) for key, part in parts.items()}}
    else:
        line = {"result": as_json_or_text(result)}
    return line | ({"artifact": as_json_or_text(artifact)} if artifact else {})


def of_error(error: BaseException) -> Line:
    if isinstance(error, ToolException):
        error = runtime.ToolError(str(error))
    kinds = type(error).__mro__ if isinstance(error, CallError) else ()
    kind = next((each for each in kinds if each in _CALL_ERRORS.values()), type(error))
    details: dict[str, Any] = {"message": str(error)}
    if isinstance(error, CallError):
        details["for_model"] = own_model_text(error)
        if wait_of(error) is not None:  # The seconds, and whether nothing happened.
            details["busy"] = [wait_of(error), not isinstance(error, OutcomeUnknown)]
        details |= {key: getattr(error, key, None) for key in ("violations", "result")}
    elif kind.__module__ == "builtins" and error.args != (str(error),):
        details["args"] = error.args  # A KeyError's message is not what it was made from.
    kept = {k: as_json_or_text(v) for k, v in details.items() if v or k == "message"}
    artifact = getattr(error, "_artifact", None)
    line: Line = {"error": {"type": kind.__name__, **kept}}
    return line | ({"artifact": as_json_or_text(artifact)} if artifact else {})


def hidden(outcome: Line, redact: Redact | None, bound: Placeholders) -> Line:
    numbers = outcome.get("artifact", {}).get(NUMBERS)
    if redact is not None:
        outcome = _changed(outcome, partial(redacted, redact=redact), partial(applied, redact))
    outcome = _changed(outcome, bound.hide)
    if numbers:  # A redacted number must not stay behind as text.
        kept = still_in(outcome.get("result"), numbers)
        outcome["artifact"] = outcome["artifact"] | {NUMBERS: kept}
    return outcome


def _changed(line: Line, change: Redact, whole_block: Redact = lambda block: block) -> Line:
    """Change what the server said, and spare what says how to read it."""

    def in_block(block: Any) -> Any:
        if not isinstance(block, dict):
            return change(block)
        is_media = block.get("type") in ("image", "audio")
        spared = {"type", "mimeType", "audience", "blob", *(["data"] if is_media else [])}
        inner: dict[str, Callable[[Any], Any]] = {"resource": in_block, "annotations": in_block}
        return whole_block(
            {k: v if k in spared else inner.get(k, change)(v) for k, v in block.items()}
        )

    line = line | {key: change(line[key]) for key in ("result", "artifact") if key in line}
    if rich := line.get("rich_result"):
        content = [in_block(block) for block in rich["content"]]
        line["rich_result"] = rich | {"content": content, "data": change(rich.get("data"))}
    if error := line.get("error"):
        spared = ("type", "busy", "may_have_run")
        line["error"] = {k: v if k in spared else change(v) for k, v in error.items()}
    return line


def replayed(line: Line, bound: Placeholders, context: CallContext, *, is_write: bool) -> Any:
    """Return the result, or raise the error."""
    line = _changed(copy.deepcopy(line), bound.restore)
    if "error" in line:
        raise _error(line["error"], line.get("artifact"), is_write)
    result = line.get("result")
    if rich := line.get("rich_result"):
        images = bool(rich.get("show_images"))
        result = RichResult(content=rich["content"], data=rich.get("data"), show_images=images)
    if "artifact" in line:
        attach(result, line["artifact"], context)
    return result


def _error(given: dict[str, Any], artifact: dict[str, Any] | None, is_write: bool) -> Exception:
    name, message = given["type"], given["message"]
    if name not in _CALL_ERRORS:
        with suppress(TypeError):
            if str(exact := _stand_in(name, *given.get("args", [message]))) == message:
                return exact
        return _stand_in(name, message)
    retry_after, had_no_effect = given.get("busy", (None, True))
    if name == "ToolError" and is_write and (given.get("may_have_run") or not had_no_effect):
        name = "OutcomeUnknown"  # Release 0.2 recorded some doubt as a ToolError.
    error = with_artifact(busy(message, retry_after, _CALL_ERRORS[name]), artifact)
    telling_model(error, given.get("for_model", own_model_text(error)))
    if isinstance(error, ToolArgsInvalid):
        error.violations = tuple(Violation((*p,), m) for p, m in given.get("violations", ()))
    if isinstance(error, ToolResultInvalid):
        error.result = given.get("result")
    return error


def _stand_in(name: str, *args: Any) -> Exception:
    """A file never makes us import a class, so only Python's own are more than a name."""
    base = getattr(builtins, name, Exception)
    if not (isinstance(base, type) and issubclass(base, Exception)):
        base = Exception
    try:
        return base(*args) if base.__name__ == name else type(name, (base,), {})(*args)
    except TypeError:  # It takes more than a message, as UnicodeDecodeError does.
        return _stand_in(base.__base__.__name__, *args)  # type: ignore[union-attr]
