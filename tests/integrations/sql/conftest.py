import multiprocessing

import pytest

from support import HELPERS


@pytest.fixture(scope="session")
def processes():
    """Each worker is forked from a clean process that has done the slow imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["workers"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(HELPERS))
        manager = context.Manager()
    with manager:
        context.barrier = lambda count: manager.Barrier(count, timeout=60)
        yield context
