"""Typed access to a config by BERT's key names, whatever its family calls them."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from engine import Json, StepError
from steps.checkpoint.keys import HARMLESS, KEYS, UNSUPPORTED, Keys, Unsupported
from steps.checkpoint.naming import Naming
from steps.wording import bullets

Library = Literal["fluid", "dygraph", "paddlenlp", "huggingface"]

LIBRARY_NAMES: dict[Library, str] = {
    "fluid": "ERNIE's fluid code",
    "dygraph": "ERNIE's dygraph code",
    "paddlenlp": "PaddleNLP",
    "huggingface": "transformers",
}
DEFAULT_IN_TRANSFORMERS = "the default in transformers"
# How every encoder's constructor started in older PaddleNLP. What follows differs between releases.
_ARGUMENTS = (
    *("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"),
    *("hidden_act", "hidden_dropout_prob", "attention_probs_dropout_prob", "max_position_embeddings"),
)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a family's library reads a checkpoint. Config keys are BERT's, unless it spells them otherwise."""

    naming: Naming
    keys: Keys = field(default_factory=lambda: KEYS)
    unsupported: Unsupported = field(default_factory=lambda: UNSUPPORTED)
    harmless: frozenset[str] = HARMLESS
    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The family's own config keys, the one that wins first."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """What its library takes where the config is silent."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """What its library takes whatever the config says. None: the weights decide."""
    overruled: Callable[["Config"], Mapping[str, str]] = lambda _config: {}
    """The keys that its library ignores in this config, each with the one that it reads instead."""
    positions: Literal["absolute", "skip_padding"] = "absolute"
    """`skip_padding` counts the tokens that are not padding, from the pad id + 1."""
    first_position: int = 0
    """The row of the position table that position 0 uses."""
    zero_pad_row: bool = False
    """The pad id's word vector is zero, whatever is stored."""
    stored_layers: str = "num_hidden_layers"
    """The key that counts the layers in the weights. If it is another, runs of blocks share each of them."""
    published_code: str = "(?!)"
    """A pattern for the classes in `auto_map` that are the family's own, as its makers published them."""
    claims: Callable[[Json], bool] = lambda _values: False
    """Whether a config is this family's, although its `model_type` is another's."""


@dataclass
class Config:
    values: Json
    family: Dialect
    name: str
    """The user's file."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why each key that was absent got its value."""

    @property
    def model_class(self) -> str:
        return str((self.get("architectures") or [""])[0])

    @property
    def is_older(self) -> bool:
        """Whether transformers 4 saved it."""
        return str(self.values.get("transformers_version")).startswith("4.")

    def spelling(self, key: str) -> str:
        """The key as this config has it, or would."""
        spellings = self.family.spellings.get(key, (key,))
        usual = next((own for own in spellings if own != key), key)
        return next((own for own in spellings if self.values.get(own) is not None), usual)

    def get(self, key: str) -> Any:
        """The value that the family's library would use, or None if the config is silent."""
        return self.family.fixed[key] if key in self.family.fixed else self.written(key)

    def written(self, key: str) -> Any:
        value, (kind, words) = self.values.get(self.spelling(key)), self.family.keys[key]
        try:
            return None if value is None else _adapter(kind).validate_python(value)
        except ValidationError:
            raise StepError(f"{self.says(key)}, which is not {words}", hint=self.fix(key)) from None

    def fill(self, key: str, value: Any, reason: str) -> None:
        """Give the key a value if it has none."""
        if key not in self.family.fixed and self.get(key) is None:
            self.values[self.spelling(key)] = value
            self.reasons[self.spelling(key)] = reason

    def shown(self, key: str) -> str:
        own = self.spelling(key)
        return f"{own}: {json.dumps(self.values.get(own), ensure_ascii=False)}"

    def says(self, key: str) -> str:
        return f"{self.name} has {self.shown(key)}"

    def fix(self, key: str, value: str = "...") -> str:
        return f"Give patch_config `set: {{{self.spelling(key)}: {value}}}`."

    def refuse_unsupported(self) -> None:
        found = [
            f"{self.shown(key)} ({meaning})"
            for key, (harmless, meaning) in self.family.unsupported.items()
            if key in self.values and _in_effect(key, self.values[key], self.family) not in (None, harmless)
        ]
        if found:
            raise StepError(
                f"{self.name} asks for arithmetic that is not implemented:{bullets(found)}",
                hint="Export the model to ONNX with its own library and load that file. "
                "If the config is mistaken, patch_config can `unset` the key.",
            )


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _in_effect(key: str, value: Any, family: Dialect) -> Any:
    if key == "quantization_config" and isinstance(value, dict) and "weight_quantize_algo" in value:
        return value["weight_quantize_algo"]  # PaddleNLP writes the section for float models too.
    if key == "position_embedding_type":
        return str(value)  # Null makes transformers 4 add no positions.
    if key == "auto_map" and isinstance(value, dict):
        models = {name: str(code) for name, code in value.items() if name.startswith("AutoModel")}
        return {name: code for name, code in models.items() if not re.fullmatch(family.published_code, code)}
    return value


def flatten(values: Json) -> Json:
    """Older PaddleNLP saves constructor calls, with the encoder's nested in the head's. Give today's form."""
    if "init_class" not in values:
        return values
    arguments = values.get("init_args")
    candidates = [*(arguments if isinstance(arguments, list) else []), *values.values()]
    encoder = next(
        (value for value in candidates if isinstance(value, dict) and "init_class" in value), values
    )
    model_type = _class_model_type(str(encoder["init_class"]))
    if model_type == "roberta":
        is_bpe = encoder.get("pad_token_id") in (1, "1") or encoder.get("cls_token_id") in (0, "0")
        model_type = "roberta-2.4-bpe" if is_bpe else "roberta-2.4"
    bare = encoder.get("init_args")
    bare = bare if isinstance(bare, list) else []
    merged = {"model_type": model_type} | dict(zip(_ARGUMENTS, bare, strict=False)) | encoder | values
    flat = {
        key: value for key, value in merged.items() if value is not encoder and not key.startswith("init_")
    }
    if unnamed := bare[len(_ARGUMENTS) :]:
        flat["init_args"] = unnamed
    return flat | {"architectures": [values["init_class"]]}


def model_type_of(values: Json) -> str | None:
    """The config's `model_type`, or else the one that its model class implies."""
    if isinstance(values.get("model_type"), str) and values["model_type"]:
        return str(values["model_type"])
    classes = values.get("architectures")
    return _class_model_type(str(classes[0])) if isinstance(classes, list) and classes else None


def _class_model_type(name: str) -> str:
    stem = re.sub(r"(Model|For[A-Z]\w*)+$", "", name).lower()
    return {"erniem": "ernie_m", "uiem": "ernie_m", "uie": "ernie", "xlmroberta": "xlm-roberta"}.get(
        stem, stem
    )
