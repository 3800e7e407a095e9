"""What a family is, and the checkpoint that it and a task read their parts of a description from."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from engine import StepError, did_you_mean
from steps.checkpoint.config import Config, Dialect
from steps.checkpoint.store import Contents, map_weights
from steps.checkpoint.tensors import template
from steps.model.encoder import (
    FIRST_TOKEN,
    Activation,
    Block,
    Embeddings,
    Indices,
    Linear,
    Norm,
    Places,
    Stages,
)
from steps.model.tensor import Tensor, Tensors

# By the libraries' names for them.
ACTIVATIONS: dict[str, Activation] = {
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}
POOLER_ACTIVATIONS: dict[str, Activation] = {"tanh": "tanh", "linear": "identity"}


@dataclass(frozen=True, kw_only=True)
class Family(Dialect):
    block: Callable[["OpenCheckpoint", int, int], Block]
    """From a block's number and how many heads it has."""
    pooled: Callable[["OpenCheckpoint"], Stages]
    """From the token vectors to what a text classifier's last linear layer reads."""
    per_token: Callable[["OpenCheckpoint"], Stages] = lambda _checkpoint: ()
    """The same for a head that answers for each token."""
    words: Callable[["OpenCheckpoint"], Stages]
    """The same for the masked word head."""
    embeddings: Callable[["OpenCheckpoint", Embeddings], Embeddings] = lambda _checkpoint, usual: usual
    """How its embeddings differ from those that its tables make in BERT's way."""
    norms: Literal["layer", "rms", "rms_from_one"] = "layer"
    """`rms_from_one` stores each scale less 1."""
    unread: Callable[[Config], Collection[str]] = lambda _config: ()
    """Stored tensors that its library does not load under this config."""


@dataclass
class OpenCheckpoint:
    """Gives lazy tensors by their canonical names. One that is absent is noted, and raises nothing yet."""

    folder: Path
    contents: Contents
    family: Family
    config: Config
    note: Callable[[str], None]
    positions: Indices = field(default_factory=Places)
    """The tokens', as the model that is being built has them."""
    asked: list[str] = field(default_factory=list)
    misfit: str | None = None
    """Why the tensors that were asked for are not the head that was wanted."""

    @cached_property
    def _weights(self) -> Tensors:
        return map_weights(self.folder)

    @property
    def missing(self) -> list[str]:
        return [name for name in self.asked if not self.has(name)]

    def has(self, name: str) -> bool:
        return name in self.contents.tensors and name not in self.family.unread(self.config)

    def tensor(self, name: str) -> Tensor:
        self.asked.append(name)
        shape = self.contents.tensors[name].shape if self.has(name) else (0, 0)
        return Tensor(name, shape, lambda: self._weights[name])

    def bias(self, module: str) -> Tensor | None:
        name, naming = f"{module}.bias", self.family.naming
        switch = naming.switches.get(template(name))
        is_usual = template(name) in naming.names and template(name) not in naming.optional
        is_needed = self.config.get(switch) if switch else is_usual
        return self.tensor(name) if is_needed or self.has(name) else None

    def linear(self, module: str, id: str | None = None) -> Linear:
        return Linear(id or module, self.tensor(f"{module}.weight"), self.bias(module))

    def norm(self, module: str) -> Norm:
        stored, kind = self.tensor(f"{module}.weight"), self.family.norms
        scale = replace(stored, read=lambda: stored.read() + 1) if kind == "rms_from_one" else stored
        return Norm(scale, self.bias(module), self.config.get("layer_norm_eps"), centered=kind == "layer")

    def stored_layer(self, number: int) -> int:
        """The layer of the weights that this block runs."""
        return int(number / (self.config.get("num_hidden_layers") / self.contents.layers))

    def output_table(self) -> Tensor:
        """[vocabulary, width]: the rows that give each word's score, tied to the word embedding or not."""
        # `load` keeps a decoder only where it differs from the word embedding.
        config, contents, separate = self.config, self.contents, self.has("decoder")
        if separate and config.get("tie_word_embeddings") is not False:
            raise StepError(
                f"{contents.source_name('decoder')} differs from {contents.source_name('words')}, "
                f"but {config.name} leaves the two tied",
                hint=f"If they were trained apart, say so. {config.fix('tie_word_embeddings', 'false')}",
            )
        if config.get("tie_word_embeddings") is False and not (separate or contents.decoder_is_words):
            raise StepError(
                f"{config.says('tie_word_embeddings')}, "
                f"but the weights lack {contents.source_name('decoder')}",
                hint=config.fix("tie_word_embeddings", "true"),
            )
        return self.tensor("decoder" if separate else "words")

    def pooler(self) -> Stages:
        activation = self.config.get("pool_act") and self.activation("pool_act", POOLER_ACTIVATIONS)
        return FIRST_TOKEN, self.linear("pooler"), activation or "tanh"

    def classifier(self, module: str) -> Linear:
        """A head's last layer: `module`, unless the library calls that of every task its classifier."""
        naming = self.family.naming
        return self.linear(module if f"{module}.weight" in (*naming.names, *naming.lacks) else "classifier")

    def activation(
        self, key: str = "hidden_act", known: Mapping[str, Activation] = ACTIVATIONS
    ) -> Activation:
        config, name = self.config, self.config.get(key)
        if name is None:
            raise StepError(
                f"{config.name} has no {config.spelling(key)}, and the weights do not show it",
                hint=f"It is relu for ERNIE 1.0 and gelu for the English ERNIE 2.0. {config.fix(key)}",
            )
        if name not in known:
            raise StepError(f"{config.says(key)}, which is not implemented", hint=did_you_mean(name, known))
        return known[name]
