"""Saves a case with transformers 4 or 5."""

import shutil
from pathlib import Path

import tokenizers
import torch
import transformers as hf

from tests.sources import material, newer_families
from tests.sources.material import edit

hf.logging.set_verbosity_error()
hf.logging.disable_progress_bar()
torch.set_num_threads(1)
torch.set_grad_enabled(False)

IS_5 = hf.__version__.startswith("5.")
HEADS = {
    "": ["last_hidden_state", "pooler_output"],
    "ForSequenceClassification": ["logits"],
    "ForTokenClassification": ["logits"],
    "ForQuestionAnswering": ["start_logits", "end_logits"],
    "ForMaskedLM": ["logits"],
}
# Each family's tokenizer classes. Published models do mix them.
FAMILIES = {
    "bert": ["Bert", "Bert", "Bert", "XLMRoberta", "generic-wordpiece"],
    "ernie": ["Bert"],
    "electra": ["Electra", "Electra", "generic-wordpiece"],
    "distilbert": ["DistilBert", "DistilBert", "Bert"],
    "mpnet": ["MPNet"],
    "roberta": ["Roberta", "Roberta", "Roberta", "generic-bpe"],
    "xlm-roberta": ["XLMRoberta"],
    "camembert": ["Camembert"],
    "modernbert": ["generic-bpe", "generic-bpe", "generic-wordpiece"],
}
NEWER = newer_families.IN_BOTH | (newer_families.ONLY_IN_5 if IS_5 else {})
if IS_5:  # It turns any tokenizer of a Qwen2 into Qwen's own kind. We do not: see docs/checkpoints.md.
    del NEWER["qwen2"]
_ACTIVATIONS = ["gelu", "relu", "gelu_new", "silu", "gelu_pytorch_tanh", "gelu_fast", "gelu_python", "mish"]
_FLAG = [True, False]


def _generic(kind, dice, options):
    """A tokenizer.json under the class that adds nothing to it."""
    if kind == "generic-bpe":
        built = tokenizers.ByteLevelBPETokenizer(
            *material.bpe_files(),
            **dice.some(0.4, add_prefix_space=_FLAG, lowercase=_FLAG, unicode_normalizer=["nfc", "nfkc"]),
        )
        cls, pad, sep, unk, mask = material.BPE_SPECIALS
    else:
        built = tokenizers.BertWordPieceTokenizer(
            material.wordpiece_file(material.WORDPIECE_SPECIALS),
            **dice.some(0.4, lowercase=_FLAG, strip_accents=_FLAG, clean_text=_FLAG),
        )
        pad, unk, cls, sep, mask = material.WORDPIECE_SPECIALS
    second = dice.choice("01")
    built.post_processor = tokenizers.processors.TemplateProcessing(
        single=f"{cls} $A {sep}",
        pair=f"{cls} $A {sep} $B:{second} {sep}:{second}",
        special_tokens=[(token, built.token_to_id(token)) for token in (cls, sep)],
    )
    specials = {"cls_token": cls, "sep_token": sep, "pad_token": pad, "unk_token": unk, "mask_token": mask}
    backend = tokenizers.Tokenizer.from_str(built.to_str())
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, **specials, **options)


def _tokenizer(kind, dice, settings):
    names = ["input_ids", "attention_mask"]
    options = dice.some(0.6, model_max_length=[16, 24, 40, 512])
    options |= dice.some(
        0.12, truncation_side=["left"], model_input_names=[names, [*names, "token_type_ids"]]
    )
    options |= dice.some(0.03, padding_side=["left"], split_special_tokens=[True])
    settings["tokenizer"] = [kind, options]
    if kind.startswith("generic"):
        return _generic(kind, dice, options)
    if kind == "Roberta":
        files = dict(zip(["vocab.json", "merges.txt"], material.bpe_files(), strict=True))
        options |= dice.some(0.3, add_prefix_space=_FLAG)
    elif kind in ("XLMRoberta", "Camembert"):
        files = {
            "sentencepiece.bpe.model": material.sentencepiece_file(dice.choice(["nmt_nfkc", "identity"]))
        }
    else:
        specials = [*material.BPE_SPECIALS, "[UNK]"] if kind == "MPNet" else material.WORDPIECE_SPECIALS
        files = {"vocab.txt": material.wordpiece_file(specials)}
        options |= dice.some(0.35, do_lower_case=_FLAG, strip_accents=_FLAG, tokenize_chinese_chars=_FLAG)
        options |= dice.some(0.04, do_basic_tokenize=[False], never_split=[["NewWord"]])
    folder = material.scratch("published")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, path in files.items():
        shutil.copyfile(path, folder / name)
    speed = settings["speed"] = "" if IS_5 or dice.chance(0.3) else "Fast"
    return getattr(hf, f"{kind}Tokenizer{speed}").from_pretrained(folder, **options)


def _add_tokens(tokenizer, dice, settings):
    if dice.chance(0.3):
        flags = settings["added"] = dice.some(
            0.3, lstrip=_FLAG, rstrip=_FLAG, single_word=_FLAG, normalized=_FLAG
        )
        tokenizer.add_tokens([hf.AddedToken("NewWord", **flags) if flags else "NewWord"])
    if dice.chance(0.2):
        settings["special"] = "<ent>"
        tokenizer.add_special_tokens({"additional_special_tokens": ["<ent>"]})
    if dice.chance(0.2):  # A call leaves its padding and truncation in tokenizer.json.
        settings["called"] = True
        tokenizer(["a"], padding="max_length", truncation=True, max_length=12)


def _config(family, tokenizer, dice):
    values = {
        "vocab_size": max(tokenizer.get_vocab().values()) + dice.choice([1, 1, 6]),
        "hidden_size": 8,
        "num_attention_heads": dice.choice([1, 2, 4]),
        "num_hidden_layers": dice.choice([1, 2]),
        "hidden_dim" if family == "distilbert" else "intermediate_size": 12,
        "max_position_embeddings": dice.choice([34, 50]),
        "pad_token_id": tokenizer.pad_token_id,
    }
    activation = {"distilbert": "activation", "modernbert": "hidden_activation"}.get(family, "hidden_act")
    values |= dice.some(0.4, **{activation: _ACTIVATIONS}, layer_norm_eps=[1e-12, 1e-5, 1e-3])
    values |= dice.some(0.3, tie_word_embeddings=[False])
    values |= dice.some(
        0.02, is_decoder=[True], position_embedding_type=["relative_key", None], is_causal=[True]
    )
    if family in NEWER:
        values |= {"bos_token_id": 0, "eos_token_id": 0} | newer_families.settings_of(family, dice, IS_5)
    elif family == "modernbert":
        biases = dict.fromkeys(
            ["attention_bias", "mlp_bias", "norm_bias", "classifier_bias", "decoder_bias"], _FLAG
        )
        values |= {"num_hidden_layers": dice.choice([2, 4]), "local_attention": dice.choice([4, 7, 128])}
        values |= dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
        values |= dice.some(0.4, **biases, norm_eps=[1e-3], global_attn_every_n_layers=[1, 2])
        values |= dice.some(
            0.4, global_rope_theta=[50.0], local_rope_theta=[7.0], classifier_pooling=["mean"]
        )
        thetas = {
            kind: {"rope_type": "default", "rope_theta": 20.0}
            for kind in ("full_attention", "sliding_attention")
        }
        values |= dice.some(
            0.15, classifier_activation=["silu"], rope_parameters=[thetas], sliding_window=[3]
        )
    elif family == "distilbert":
        values |= dice.some(0.3, sinusoidal_pos_embds=[True])
    else:
        values |= dice.some(0.3, type_vocab_size=[2, 4] if family in ("bert", "ernie", "electra") else [1])
    if family == "electra":
        values["embedding_size"] = dice.choice([4, 8])
    if family == "ernie":
        values |= dice.some(0.6, use_task_id=[True], task_id=[0, 2])
    return values


def randomise(model, dice):
    for name, parameter in model.named_parameters():
        if "embed_positions" in name:  # RoFormer's sinusoids, which no training changes.
            continue
        parameter.copy_(torch.from_numpy(dice.weights(name, tuple(parameter.shape))))
    return model


def _auto_class(family, head):
    return getattr(hf, "AutoModelForTextEncoding" if (family, head) == ("t5", "") else f"AutoModel{head}")


def save_model(folder, dice, settings, head, family=None, **stated):
    """Gives the most tokens that the model takes."""
    family = settings["family"] = family or dice.choice(list(FAMILIES))
    tokenizer = _tokenizer(dice.choice(FAMILIES.get(family, FAMILIES["modernbert"])), dice, settings)
    _add_tokens(tokenizer, dice, settings)
    if family == "t5":  # Its positions have no end.
        tokenizer.model_max_length = min(tokenizer.model_max_length, 34)
    values = settings["config"] = _config(family, tokenizer, dice) | stated
    model = _auto_class(family, head).from_config(hf.AutoConfig.for_model(family, **values))
    randomise(model, dice)
    saving = settings["saving"] = dice.some(0.1, dtype=[torch.float16, torch.bfloat16], shard=["8KB"])
    if values.get("tie_word_embeddings") is False or not head:
        saving.pop("shard", None)
    model.to(saving.get("dtype")).save_pretrained(folder, max_shard_size=saving.get("shard", "1GB"))
    # We compute in float32 whatever is stored, and transformers 5 would not.
    edit(folder / "config.json", lambda config: config | {"dtype": "float32"})
    tokenizer.save_pretrained(folder)
    return values["max_position_embeddings"] - (
        2 if family in ("roberta", "xlm-roberta", "camembert", "mpnet") else 0
    )


def age(folder: Path, dice, settings):
    """Take away what older versions did not write, or what a copy left behind."""
    has_vocabulary = any(
        (folder / name).exists() for name in ("vocab.txt", "vocab.json", "sentencepiece.bpe.model")
    )
    lost = dice.some(
        0.15, **dict.fromkeys(["special_tokens_map.json", "added_tokens_decoder", "tokenizer_class"], _FLAG)
    )
    lost |= dice.some(0.15 * has_vocabulary, **{"tokenizer.json": _FLAG})
    if settings.get("family") in NEWER:  # These borrow their tokenizers, so their own class would not fit.
        lost.pop("tokenizer_class", None)
    settings["lost"] = list(lost)
    for name in lost:
        (folder / name).unlink(missing_ok=True)
    edit(
        folder / "tokenizer_config.json",
        lambda config: {key: config[key] for key in config if key not in lost},
    )


def save(folder, dice, settings):
    newer = dice.choice(list(NEWER)) if dice.chance(0.5) else None
    head = settings["head"] = dice.choice(["", *NEWER[newer]] if newer else list(HEADS))
    labels = {"num_labels": dice.choice([1, 2, 3])} if "Classification" in head else {}
    limit = save_model(folder, dice, settings, head, newer, **labels)
    age(folder, dice, settings)
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = _auto_class(settings["family"], head).from_pretrained(folder).eval()
    takes_types = settings["family"] in {*FAMILIES, *newer_families.WITH_TYPES} - {"distilbert", "modernbert"}

    def answer(*texts):
        length = min(limit, tokenizer.model_max_length)
        tokens = tokenizer(
            *([text] for text in texts), truncation=True, max_length=length, return_tensors="pt"
        )
        result = model(**{name: tokens[name] for name in tokens if takes_types or name != "token_type_ids"})
        return {name: result[name][0] for name in HEADS[head] if name in result} | {
            "input_ids": tokens["input_ids"][0]
        }

    return head == "ForQuestionAnswering" or dice.chance(0.4), answer
