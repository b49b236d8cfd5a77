"""Which arguments come from the application. A cached run needs this, so it imports little."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Supplied:
    bound: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.bound, *self.credentials)

    def among(self, known: Collection[str]) -> "Supplied":
        return Supplied(
            tuple(name for name in self.bound if name in known),
            tuple(name for name in self.credentials if name in known),
        )


NOTHING_SUPPLIED = Supplied()
