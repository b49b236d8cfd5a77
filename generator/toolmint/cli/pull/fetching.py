"""Ask one server what it has now."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from toolmint._documents.files import display
from toolmint._problems import Report
from toolmint._project.options import Project, ServerOptions
from toolmint._project.servers import resolved, serves_description

from .descriptions import pull_description
from .mcp_tools import pull_tools
from .pulled import Pulled


def fetch(
    options: ServerOptions, project: Project, report: Report, *, check: bool
) -> Pulled | None:
    report = report.at(display(options.snapshot))
    own = Report(report.file)
    options, variables = resolved(options, own)
    report.problems.extend(own.problems)
    if own.failed:
        return None
    with _quiet_and_tidy():
        if serves_description(options):
            return pull_description(options, variables, project.folder, report, check)
        return pull_tools(options, variables, report, check)


@contextmanager
def _quiet_and_tidy() -> Iterator[None]:
    """The SDK's log would quote the server unmasked, and a plain SIGTERM would orphan it."""
    with ExitStack() as restore:
        restore.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        with suppress(ValueError):  # Only the main thread may handle signals.
            before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
            restore.callback(signal.signal, signal.SIGTERM, before)
        yield
