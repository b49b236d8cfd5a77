"""Locks that a `fork` waits for, so that a child never inherits work that is half done."""

import os
import threading
from collections.abc import Callable
from weakref import WeakSet


class ForkSafeLock:
    """Nothing may take another such lock, or fork, while it holds one.

    `before_fork` runs with the lock held.
    """

    def __init__(self, before_fork: Callable[[], object] | None = None) -> None:
        self._lock, self._before_fork = threading.Lock(), before_fork
        with _LISTING:
            _ALL.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *raised: object) -> None:
        self._lock.release()


_ALL: WeakSet[ForkSafeLock] = WeakSet()
_LISTING = threading.Lock()
_held: list[ForkSafeLock] = []


def _take_all() -> None:
    _LISTING.acquire()
    for each in list(_ALL):
        each._lock.acquire()
        _held.append(each)
    for each in _held:
        if each._before_fork is not None:
            each._before_fork()


def _release_all() -> None:
    while _held:
        _held.pop()._lock.release()
    _LISTING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
