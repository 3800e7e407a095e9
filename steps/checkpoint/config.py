"""Typed access to a config by BERT's key names, whatever its family calls them."""

import json
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from engine import Json, StepError
from steps.artifacts import ProblemType
from steps.checkpoint.families import Family
from steps.wording import bullets


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError
    return value


def _numbered(value: Any) -> Any:
    return dict(enumerate(value)) if isinstance(value, list) else value


_NUMBER = BeforeValidator(_not_a_flag)
_COUNT = (Annotated[int, Field(gt=0), _NUMBER], "a whole number above 0")
_INDEX = (Annotated[int, Field(ge=0), _NUMBER], "a whole number, 0 or more")
_FLAG = (bool, "true or false")
_NAME = (str, "a name")

# Every key that we read, with its type and the words for it.
KEYS: dict[str, tuple[Any, str]] = {
    "architectures": (list[str], "a list of class names"),
    "embedding_size": _COUNT,
    "head_dim": _COUNT,
    "hidden_act": _NAME,
    "hidden_size": _COUNT,
    "id2label": (Annotated[dict[int, str | int], BeforeValidator(_numbered)], "a mapping from ids to labels"),
    "intermediate_size": _COUNT,
    "layer_norm_eps": (Annotated[float, Field(gt=0, lt=1), _NUMBER], "a number between 0 and 1"),
    "max_position_embeddings": _COUNT,
    "model_type": _NAME,
    "num_attention_heads": _COUNT,
    "num_hidden_layers": _COUNT,
    "num_labels": _INDEX,
    "pad_token_id": _INDEX,
    "pool_act": _NAME,
    "problem_type": (ProblemType, f"one of {', '.join(get_args(ProblemType))}"),
    "pruned_heads": (dict[int, set[int]], "a mapping from layers to lists of heads"),
    "relative_attention_num_buckets": _COUNT,
    "task_id": _INDEX,
    "task_type_vocab_size": _INDEX,
    "tie_word_embeddings": _FLAG,
    "type_vocab_size": _INDEX,
    "use_task_id": _FLAG,
    "vocab_size": _COUNT,
}

# Keys that change the arithmetic in ways that we do not implement: the harmless value, and what others mean.
UNSUPPORTED: dict[str, tuple[Any, str]] = {
    "add_cross_attention": (False, "cross-attention"),
    "auto_map": ({}, "the model's own Python code"),
    "epsilon": (1e-5, "another LayerNorm epsilon"),
    "fuse": (False, "Paddle's fused encoder layers"),
    "is_decoder": (False, "causal attention"),
    "normalize_before": (False, "LayerNorm before each block"),
    "position_embedding_type": ("absolute", "positions inside attention"),
    "postprocess_cmd": ("dan", "another order of residual and LayerNorm"),
    "pre_encoder_cmd": ("nd", "embeddings without their LayerNorm"),
    "preprocess_cmd": ("", "LayerNorm before each block"),
    "quantization_config": ({}, "weights that are already quantized"),
    "rel_pos_size": (0, "ERNIE-Gram's relative position bias"),
    "relative_attention_num_buckets": (32, "another number of position buckets"),
    "use_sent_id": (True, "an encoder that skips its sentence embedding"),
}


@dataclass
class Config:
    values: Json
    family: Family
    name: str
    """The user's file."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why each key that was absent got its value."""

    def spelling(self, key: str) -> str:
        """The key as this config has it, or would."""
        spellings = self.family.spellings.get(key, (key,))
        return next((own for own in spellings if self.values.get(own) is not None), spellings[0])

    def get(self, key: str) -> Any:
        """The value that the family's library would use, or None if the config is silent."""
        return self.family.fixed[key] if key in self.family.fixed else self.written(key)

    def written(self, key: str) -> Any:
        value = self.values.get(self.spelling(key))
        try:
            return None if value is None else _adapter(key).validate_python(value)
        except ValidationError:
            raise StepError(f"{self.says(key)}, which is not {KEYS[key][1]}", hint=self.fix(key)) from None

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
            for key, (harmless, meaning) in UNSUPPORTED.items()
            if _in_effect(key, self.values.get(key)) not in (None, harmless)
        ]
        if found:
            raise StepError(
                f"{self.name} asks for arithmetic that is not implemented:{bullets(found)}",
                hint="Export the model to ONNX with its own library and load that file. "
                "If the config is mistaken, patch_config can `unset` the key.",
            )


@cache
def _adapter(key: str) -> TypeAdapter[Any]:
    return TypeAdapter(KEYS[key][0])


def _in_effect(key: str, value: Any) -> Any:
    if key == "quantization_config" and isinstance(value, dict) and "weight_quantize_algo" in value:
        return value["weight_quantize_algo"]  # PaddleNLP writes the section for float models too.
    if key == "auto_map" and isinstance(value, dict):
        return {name: code for name, code in value.items() if name.startswith("AutoModel")}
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
        model_type = "roberta-2.4-bpe" if encoder.get("pad_token_id") in (1, "1") else "roberta-2.4"
    merged = {"model_type": model_type} | encoder | values
    flat = {
        key: value for key, value in merged.items() if value is not encoder and not key.startswith("init_")
    }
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
