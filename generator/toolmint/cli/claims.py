"""`toolmint claims`."""

from dataclasses import asdict, astuple

import click
from toolmint.runtime import Executor

from .stores import (
    by_option,
    json_option,
    json_value,
    opened,
    principal_option,
    print_table,
    store_option,
)
from .terminal import Group, print_json, say


@click.group(cls=Group)
def claims() -> None:
    """List and settle the calls that are in doubt.

    A call is in doubt if it may or may not have had its effect, as after a crash or a timeout.

    \b
    Example:
      toolmint claims list --store toolmint.db
    """


@claims.command("list")
@store_option
@principal_option
@json_option
def list_unsettled(url: str, principal: str | None, as_json: bool) -> None:
    """Show the calls that are in doubt, oldest first.

    A call's ID is the idempotency key that it was sent with, unless it has a KEY.

    \b
    Example:
      toolmint claims list --store toolmint.db
    """
    with opened(url) as store:
        calls = Executor(store=store).unsettled(principal=principal)
    if as_json:
        print_json(list(map(asdict, calls)))
    elif calls:
        rows = [[*row, None if key == row[0] else key] for *row, key in map(astuple, calls)]
        print_table("ID, TOOL, CALL, RUN, THREAD, STARTED (UTC), PRINCIPAL?, KEY?", rows)
    else:
        say("No call is in doubt.")


@claims.command()
@click.argument("claim_id", metavar="ID")
@click.option("--result", required=True, metavar="JSON", help="What the tool would have returned.")
@by_option
@store_option
def settle(claim_id: str, result: str, by: str | None, url: str) -> None:
    """Record that a call had its effect. A repeat then gets the result.

    \b
    Example:
      toolmint claims settle ID --result '{"paid": true}' --store toolmint.db
    """
    with opened(url) as store:
        Executor(store=store).settle(claim_id, result=json_value(result), by=by)
    say(f"Settled {claim_id}.")


@claims.command()
@click.argument("claim_id", metavar="ID")
@by_option
@store_option
def release(claim_id: str, by: str | None, url: str) -> None:
    """Record that a call had no effect. A repeat then runs it.

    \b
    Example:
      toolmint claims release ID --by ops-1 --store toolmint.db
    """
    with opened(url) as store:
        Executor(store=store).release(claim_id, by=by)
    say(f"Released {claim_id}.")
