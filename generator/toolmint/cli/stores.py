"""What the commands that work on an executor's SQL store share."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NoReturn

import click
from toolmint._json import copy_json
from toolmint._text import visible
from toolmint.runtime import CallError

from .terminal import EXIT_BAD_INPUT, say

if TYPE_CHECKING:
    from toolmint.integrations.sql import SqlStore

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}

store_option = click.option(
    "--store",
    "url",
    required=True,
    envvar="TOOLMINT_STORE",
    show_envvar=True,
    metavar="URL",
    help="The executor's store: a URL, or a SQLite file.",
)
principal_option = click.option("--principal", help="Only this principal's.")
by_option = click.option("--by", metavar="NAME", help="Who decided, for the ledger.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")


@contextmanager
def opened(url: str) -> Iterator["SqlStore"]:
    """Open a store that is already there, and turn its errors into exit status 2."""
    try:
        from sqlalchemy.exc import SQLAlchemyError
        from toolmint.integrations.sql._store import SqlStore, has_tables

        store = SqlStore(url)
    except ModuleNotFoundError as error:
        _fail(f"{error.name} is missing. Install toolmint with its sql or postgres extra.")
    except ValueError as error:
        _fail(str(error))
    try:
        with store:
            if not has_tables(store):
                _fail("There is no toolmint store there. Check --store.")
            yield store
    except SQLAlchemyError as error:
        _fail(f"The store cannot be used: {str(error).splitlines()[0]}")
    except (CallError, LookupError, ValueError) as error:
        _fail(str(error))


def age(text: str) -> timedelta:
    if not (match := re.fullmatch(r"([0-9]{1,5})([smhd])", text)):
        raise ValueError("Expected an age such as 90s, 15m, 12h or 30d.")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def moment(text: str) -> datetime:
    try:
        return datetime.now(UTC) - age(text)
    except ValueError:
        try:
            given = datetime.fromisoformat(text)
        except ValueError:
            raise ValueError("Expected an age such as 12h, or a time such as 2025-01-31.") from None
    try:
        return given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("Expected a time that is in the years 1 to 9999 in UTC.") from None


def json_value(text: str) -> Any:
    try:
        return copy_json(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Not JSON: {error}.") from None


def print_table(headings: str, rows: Sequence[Sequence[Any]]) -> None:
    """A column whose heading ends in `?` is left out if it is empty."""
    named = headings.split(", ")
    kept = [i for i, name in enumerate(named) if name[-1] != "?" or any(row[i] for row in rows)]
    lines = [[named[i].rstrip("?") for i in kept], *([_cell(row[i]) for i in kept] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "-" if value is None else visible(str(value))


def _fail(message: str) -> NoReturn:
    say(message, label="error: ", colour="red", err=True)
    sys.exit(EXIT_BAD_INPUT)
