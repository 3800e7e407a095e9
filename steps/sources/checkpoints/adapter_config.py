"""A PEFT adapter's files, and its settings. Each key is honoured, harmless, or refused if it is set."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PositiveInt

from engine import Json, StepError
from steps.files.text_files import read_json, typed

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
ADAPTER_FOLDER = "peft-adapter"
"""Where `load` lays an adapter's files among those of its base."""
MERGE_IT = "Merge it with PEFT's `merge_and_unload`, save that model, and load it."

_HEADS = {
    "FEATURE_EXTRACTION": "Model",
    "QUESTION_ANS": "ForQuestionAnswering",
    "SEQ_CLS": "ForSequenceClassification",
    "TOKEN_CLS": "ForTokenClassification",
}
# They concern training, or choose the layers, which the weights show.
_HARMLESS = (
    *("bias", "enable_lora", "ensure_weight_tying", "eva_config", "exclude_modules", "fan_in_fan_out"),
    *("inference_mode", "layers_pattern", "layers_to_transform", "lora_bias", "lora_dropout"),
    *("megatron_core", "merge_weights", "modules_to_save", "peft_version", "qalora_group_size"),
    *("runtime_config", "target_modules"),
)
# Any other start changes the base's weights too.
_PLAIN_STARTS = (True, False, None, "gaussian", "eva", "orthogonal")


class Base(BaseModel, defer_build=True):
    base_model_name_or_path: str | None = None
    revision: str | None = None


class Adapter(Base):
    peft_type: str
    task_type: str | None = None
    auto_mapping: dict[str, Any] | None = None
    init_lora_weights: bool | str | None = True
    r: PositiveInt = 8
    lora_alpha: float = 8
    rank_pattern: dict[re.Pattern[str], PositiveInt] | None = None
    alpha_pattern: dict[re.Pattern[str], float] | None = None
    use_rslora: bool | None = None
    use_dora: bool | None = None

    @property
    def has_head(self) -> bool:
        return _HEADS.get(self.task_type or "", "").startswith("For")

    def rank(self, module: str) -> int:
        return int(_for_module(self.rank_pattern, module, self.r))

    def scale(self, module: str) -> float:
        alpha = _for_module(self.alpha_pattern, module, self.lora_alpha)
        return float(alpha / self.rank(module) ** (0.5 if self.use_rslora else 1))

    def model_class(self, base: str) -> str:
        """The one that was trained, from the class that saved the base."""
        if head := _HEADS.get(self.task_type or ""):
            return re.sub(r"(Model|For[A-Z]\w*)$", "", base) + head
        return str((self.auto_mapping or {}).get("base_model_class") or base)


def read_base(path: Path) -> Base:
    return typed(Base, read_json(path), ADAPTER_CONFIG)


def read_adapter(path: Path) -> Adapter:
    values: Json = read_json(path)
    known = {*Adapter.model_fields, *_HARMLESS}
    refused = [key for key, value in values.items() if value and key not in known]
    refused += ["init_lora_weights"] * (values.get("init_lora_weights") not in _PLAIN_STARTS)
    if values.get("peft_type") != "LORA":
        refused = ["peft_type"]
    if refused:
        shown = json.dumps(values.get(refused[0]))[:80]
        raise StepError(
            f"{ADAPTER_CONFIG} has {refused[0]}: {shown}, which is not implemented", hint=MERGE_IT
        )
    return typed(Adapter, values, ADAPTER_CONFIG)


def _for_module(patterns: dict[re.Pattern[str], Any] | None, module: str, usual: float) -> Any:
    """The first pattern that matches the name's end, from a dot on, decides."""
    starts = [0, *(dot.end() for dot in re.finditer(r"\.", module))]
    for pattern, value in (patterns or {}).items():
        if any(pattern.fullmatch(module, start) for start in starts):
            return value
    return usual
