"""Tell apart the sessions and functions that run tools, for an executor that they all share."""

import weakref
from collections import deque
from os import urandom
from types import MethodType
from typing import TypeVar

T = TypeVar("T")

_STANDS_FOR = "_toolmint_backend"
_MAX_PINNED = 1000

_tokens: dict[int, str] = {}
_pinned: deque[object] = deque()
"""Objects with no weak references. While one is held, no other can have its `id()`."""


def token_of(backend: object) -> str:
    """The same for one object and its wrappers, and never for another."""
    while (inner := getattr(backend, "__dict__", {}).get(_STANDS_FOR)) is not None:
        backend = inner
    if isinstance(backend, MethodType):  # It is made anew at each look.
        return token_of(backend.__self__) + token_of(backend.__func__)
    if token := _tokens.get(id(backend)):
        return token
    try:
        weakref.finalize(backend, _tokens.pop, id(backend), None)
    except TypeError:
        _pinned.append(backend)
        if len(_pinned) > _MAX_PINNED:
            _tokens.pop(id(_pinned.popleft()), None)
    return _tokens.setdefault(id(backend), urandom(8).hex())


def standing_for(backend: object, wrapper: T) -> T:
    vars(wrapper)[_STANDS_FOR] = backend
    return wrapper
