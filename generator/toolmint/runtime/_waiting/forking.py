"""Keep a child process from inheriting work that is half done, or threads that it lacks."""

import os
import threading
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary, WeakMethod

T = TypeVar("T")
_Hook = Callable[[], object]

_ALL: "WeakKeyDictionary[threading.Lock, WeakMethod[_Hook] | None]" = WeakKeyDictionary()
_LISTING = threading.Lock()
_held: list[threading.Lock] = []


def per_process(make: Callable[[], T]) -> Callable[[], T]:
    """Return a function that gives this process's own value. `make` must start nothing."""
    made: dict[int, T] = {}

    def get() -> T:
        if (process := os.getpid()) not in made:
            made.setdefault(process, make())
        return made[process]

    return get


def fork_safe_lock(before_fork: _Hook | None = None) -> threading.Lock:
    """Nothing may take another such lock, or fork, while it holds one.

    `before_fork` is a method of the lock's owner, and runs with the lock held. The lock is a plain
    one, since a KeyboardInterrupt inside a wrapper would leave it held.
    """
    lock = threading.Lock()
    with _LISTING:
        _ALL[lock] = None if before_fork is None else WeakMethod(before_fork)
    return lock


def _take_all() -> None:
    _LISTING.acquire()
    for lock in list(_ALL):
        lock.acquire()
        _held.append(lock)
    for lock in _held:
        if (method := _ALL[lock]) and (before_fork := method()):
            before_fork()


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _LISTING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
