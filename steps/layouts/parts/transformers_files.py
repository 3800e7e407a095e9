"""config.json and tokenizer_config.json, as transformers and the libraries that follow it read them."""

import re
from pathlib import Path

from engine import Json
from steps.checkpoint.store import read_config, read_contents
from steps.layouts.parts.layout import Job
from steps.layouts.parts.tokenizer import TextSetup
from steps.layouts.parts.tokenizer_json import ADDED_TOKEN_KEYS
from steps.text.settings import read_settings

_USUAL_TOKENS = {
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "unk_token": ("[UNK]", "<unk>"),
    "mask_token": ("[MASK]", "<mask>"),
}
_BERTS_TEMPLATE = [("[CLS]", 0), ("A", 0), ("[SEP]", 0), ("B", 1), ("[SEP]", 1)]
_BERTS_CLASS = "BertTokenizer"


def model_config(job: Job, class_ending: str, pad_id: int, activation: str | None) -> Json:
    """The source's, but with the head that the graph has. Consumers choose their code by it."""
    info, encoder = job.model.info, job.model.info.encoder
    if read_contents(job.model.source_folder).library == "huggingface":
        config = read_config(job.model.source_folder)
    else:
        job.note("config.json calls the model a BERT, since transformers cannot read Paddle's configs")
        config = {
            "model_type": "bert",
            "vocab_size": encoder.vocab_size,
            "num_attention_heads": encoder.heads,
        }
    for key in ("_name_or_path", "id2label", "label2id", "num_labels"):
        config.pop(key, None)
    own_class = (config.get("architectures") or [config["model_type"].title()])[0]
    sizes = {
        "hidden_size": encoder.hidden_size,
        "num_hidden_layers": encoder.layers,
        "max_position_embeddings": encoder.max_length,
    }
    config |= {key: size for key, size in sizes.items() if size and key not in config}
    config |= {
        "architectures": [re.sub("(Model|For[A-Z].*)$", "", own_class) + class_ending],
        "pad_token_id": pad_id,
    }
    if labels := ["score"] if activation else info.labels:
        config["id2label"] = dict(enumerate(labels))
        config["label2id"] = {label: index for index, label in enumerate(labels)}
    if info.problem_type:
        config["problem_type"] = info.problem_type
    if activation := activation or info.activation:
        path = activation if "." in activation else f"torch.nn.{activation}"
        config["sentence_transformers"] = {"activation_fn": path}
    return config


def tokenizer_config(job: Job, setup: TextSetup, written: Json, input_names: list[str]) -> Json:
    """It says nothing that `written`, the tokenizer.json, does not."""
    added = written["added_tokens"]
    config = {
        **_class_settings(written),
        **_special_tokens(job, job.model.tokenizer_folder, {token["content"] for token in added}),
        "pad_token": written["padding"]["pad_token"],
        "added_tokens_decoder": {
            token["id"]: {key: token[key] for key in ADDED_TOKEN_KEYS} for token in added
        },
        "model_input_names": input_names,
        "model_max_length": setup.max_length,
        "padding_side": "right",
        "truncation_side": setup.source.truncation_side,
    }
    if "add_prefix_space" in (written["pre_tokenizer"] or {}):
        config["add_prefix_space"] = written["pre_tokenizer"]["add_prefix_space"]
    return config


def gives_types_in_javascript(config: Json) -> bool:
    """transformers.js goes by the tokenizer's class, and not by model_input_names."""
    return bool(config["tokenizer_class"] == _BERTS_CLASS)


def _class_settings(written: Json) -> Json:
    """A family's class rebuilds parts of tokenizer.json, so only the generic one is safe for any other."""
    normalizer = written["normalizer"] or {}
    parts = [next(iter(part.values())) for part in written["post_processor"].get("pair", ())]
    is_berts = (
        (normalizer.get("type"), normalizer.get("clean_text")) == ("BertNormalizer", True)
        and written["pre_tokenizer"] == {"type": "BertPreTokenizer"}
        and written["model"]["type"] == "WordPiece"
        and {"[UNK]", "[MASK]"} <= {token["content"] for token in written["added_tokens"]}
        and [(part["id"], part["type_id"]) for part in parts] == _BERTS_TEMPLATE
    )
    if not is_berts:
        return {"tokenizer_class": "PreTrainedTokenizerFast"}
    return {
        "tokenizer_class": _BERTS_CLASS,
        "do_lower_case": normalizer["lowercase"],
        "strip_accents": normalizer["strip_accents"],
        "tokenize_chinese_chars": normalizer["handle_chinese_chars"],
    }


def _special_tokens(job: Job, folder: Path, added: set[str]) -> dict[str, str]:
    text = job.model.info.text
    usual = {role: name for role, names in _USUAL_TOKENS.items() for name in names[::-1] if name in added}
    named = {role: token.content for role, token in read_settings(folder).named.items()}
    chosen = usual | named | (text.special_tokens if text else {})
    return {role: name for role, name in chosen.items() if name in added}
