"""`toolmint ledger`."""

import sys
from dataclasses import asdict
from datetime import datetime
from typing import Any, get_args

import click
from toolmint._json import json_text
from toolmint.runtime import LedgerEntry
from toolmint.runtime._internal import Outcome

from .stores import json_option, moment, opened, principal_option, print_table, store_option
from .terminal import print_json, say

_HEADINGS = "STARTED (UTC), TOOL, OUTCOME, MS, NOTES, CALL, RUN, PRINCIPAL?, DECIDED BY?"


@click.command()
@store_option
@click.option("--tool", help="Only this tool's calls.")
@click.option("--call", "call_id", help="Only this call id.")
@click.option("--key", "idempotency_key", help="Only the call with this idempotency key.")
@click.option("--run", "run_id", help="Only this run's calls.")
@click.option("--thread", "thread_id", help="Only this thread's calls.")
@principal_option
@click.option("--outcome", type=click.Choice(get_args(Outcome)), help="Only calls that ended so.")
@click.option("--since", type=moment, metavar="WHEN", help="An age such as 12h, or a time in UTC.")
@click.option("--limit", type=click.IntRange(0), default=50, help="List this many (default 50).")
@json_option
def ledger(url: str, since: datetime | None, limit: int, as_json: bool, **filters: Any) -> None:
    """Show the latest calls, with each tool's error rate and latency.

    The figures are over all the calls that match the filters. With --call or --key, the table
    also has the idempotency key and any recorded arguments, as JSON always does.

    \b
    Example:
      toolmint ledger --since 12h --outcome error --store toolmint.db
    """
    matching = {name: value for name, value in filters.items() if value is not None}
    with opened(url) as store:
        from toolmint.integrations.sql._store import ledger_figures  # It needs an extra.

        latest = store.entries(matching, since, min(limit, sys.maxsize))
        tools = [each._asdict() for each in ledger_figures(store, matching, since)]
    if as_json:
        print_json({"calls": [asdict(entry) for entry in latest], "tools": tools})
        return
    if not latest and not tools:
        say("No calls match.")
    elif matching.keys() & {"call_id", "idempotency_key"}:
        print_table(f"{_HEADINGS}, KEY?, ARGS?", [_row(each) + _details(each) for each in latest])
    else:
        print_table(_HEADINGS, list(map(_row, latest)))
    if tools:
        say("")
        rows = [(each | {"error_rate": f"{each['error_rate']:.1%}"}).values() for each in tools]
        print_table("TOOL, CALLS, ERRORS, RATE, P50 MS, P95 MS", list(map(list, rows)))


def _row(entry: LedgerEntry) -> list[Any]:
    notes = [entry.approval, "cached" * entry.cache_hit, "replayed" * entry.replayed]
    notes += [f"{entry.attempts} attempts" * (entry.attempts > 1)]
    noted = ", ".join(filter(None, notes)) or None
    ids = [entry.call_id, entry.run_id, entry.principal, entry.decided_by]
    return [entry.started_at, entry.tool, entry.outcome, _milliseconds(entry), noted, *ids]


def _details(entry: LedgerEntry) -> list[Any]:
    """Too wide for a table of many calls."""
    args = None if entry.args is None else json_text(entry.args)
    return [entry.idempotency_key, args]


def _milliseconds(entry: LedgerEntry) -> float:
    return round((entry.finished_at - entry.started_at).total_seconds() * 1000, 1)
