"""`toolmint prune`."""

from datetime import timedelta

import click

from .stores import age, opened, store_option
from .terminal import counted, say


@click.command()
@click.option("--older-than", required=True, type=age, metavar="AGE", help="Such as 30d.")
@store_option
def prune(older_than: timedelta, url: str) -> None:
    """Delete old records from a store. A pruned call can run again if its thread is resumed."""
    with opened(url) as store:
        say(f"Deleted {counted(store.prune(older_than=older_than), 'row')}.")
