"""A Paddle layer, with how to call it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import paddle

from steps.model.tensor import Tensors
from steps.sources.paddle.runtime import temporary_home


@dataclass(frozen=True)
class SourceLayer:
    layer: Any
    keywords: list[str] | None
    name_results: Callable[[Any], Mapping[str, Any]]

    def arguments(self, tensors: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        return ((), dict(zip(self.keywords, tensors, strict=True))) if self.keywords else (tensors, {})

    def run(self, feeds: Tensors) -> Tensors:
        positional, named = self.arguments([paddle.to_tensor(feed) for feed in feeds.values()])
        # A layer that is decorated with to_static traces itself.
        with paddle.no_grad(), temporary_home():
            results = self.name_results(self.layer(*positional, **named))
        return {name: tensor.numpy() for name, tensor in results.items() if paddle.is_tensor(tensor)}
