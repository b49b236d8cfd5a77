"""Put off Pydantic's work on a model class until the class is first used.

An agent imports thousands of models, and uses none unless it makes a typed call. `defer_build`
puts off only the validator, and collecting the fields is most of what is left.
"""

import threading
from abc import ABCMeta
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict

from .._waiting.forking import per_process

_PENDING = "__toolmint_pending__"
# Of the special names, only these and Pydantic's own are wrong on a class that is not set up.
_MADE_BY_PYDANTIC = {"__class_vars__", "__fields__", "__private_attributes__", "__signature__"}

_ModelMetaclass: Any = type(BaseModel)
_lock = per_process(threading.RLock)


class _Reusing(ABCMeta):
    """Stands between Pydantic and `type`, to hand Pydantic a class that already exists."""

    def __new__(
        mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **keywords: Any
    ) -> Any:
        if (cls := namespace.pop(_PENDING, None)) is None:
            return super().__new__(mcs, name, bases, namespace, **keywords)
        for key, value in namespace.items():
            if key not in vars(cls):
                setattr(cls, key, value)
        cls.model_config = namespace["model_config"]
        return cls


class _Lazy(_ModelMetaclass, _Reusing):  # type: ignore[misc]
    """The metaclass of generated models. A class with more than fields is set up at once."""

    def __new__(
        mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **keywords: Any
    ) -> Any:
        if keywords or not _has_only_fields(namespace):
            return super().__new__(_Lazy, name, bases, namespace, **keywords)
        return ABCMeta.__new__(_Waiting, name, bases, {**namespace, _PENDING: namespace})


class _Waiting(_Lazy):
    """The metaclass of a model until it is set up, so that afterwards nothing slows it down."""

    def __getattribute__(cls, name: str) -> Any:
        if not name.startswith("__") or "pydantic" in name or name in _MADE_BY_PYDANTIC:
            _set_up(cls)
        return type.__getattribute__(cls, name)


def _set_up(cls: Any) -> None:
    if type(cls) is not _Waiting:
        return
    with _lock():
        # It is gone once another thread has done the work, or this one has begun it.
        if (namespace := vars(cls).get(_PENDING)) is None:
            return
        delattr(cls, _PENDING)
        try:
            whole = {**namespace, _PENDING: cls}
            options = {"__pydantic_reset_parent_namespace__": False}
            _ModelMetaclass.__new__(_Lazy, cls.__name__, cls.__bases__, whole, **options)
        except BaseException:
            setattr(cls, _PENDING, namespace)
            raise
        type.__setattr__(cls, "__class__", _Lazy)


def _has_only_fields(namespace: dict[str, Any]) -> bool:
    own = namespace.keys() - namespace.get("__annotations__", {}).keys() - {"model_config"}
    return all(key.startswith("__") and not callable(namespace[key]) for key in own)


if TYPE_CHECKING:  # Under another metaclass, mypy would no longer check constructors.
    LazyModel = BaseModel
else:

    class LazyModel(BaseModel, metaclass=_Lazy):
        model_config = ConfigDict(defer_build=True)

        def __new__(cls, /, *args, **kwargs):
            _set_up(cls)  # Unpickling too comes this way.
            return super().__new__(cls)
