"""A weight that is read only when it is needed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]


@dataclass(frozen=True)
class Tensor:
    """Float32. Tensors of one name are one weight, which several layers may share."""

    name: str
    shape: tuple[int, ...]
    read: Callable[[], Array] = field(compare=False)

    @classmethod
    def of(cls, array: Array, name: str = "") -> Self:
        return cls(name, array.shape, lambda: array)

    @cached_property
    def array(self) -> Array:
        return self.read()
