"""Saves an embedder or a cross-encoder with sentence-transformers 3, 5 or 6."""

import inspect
import logging
import shutil
import warnings

import sentence_transformers as st
import torch
from sentence_transformers import models

from tests.sources import material
from tests.sources.material import edit
from tests.sources.with_transformers import age, randomise, save_model

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")
IS_3 = st.__version__.startswith("3.")
_POOLINGS = ["mean", "cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
_FLAGS = ["cls_token", "max_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken"]
_ACTIVATIONS = [torch.nn.Identity(), torch.nn.Tanh(), torch.nn.GELU(), torch.nn.ReLU(), torch.nn.Sigmoid()]


def _made(cls, *arguments, settings, **options):
    """With those of the options that this version has."""
    known = inspect.signature(cls.__init__).parameters
    options = {
        key: value for key, value in options.items() if key in known or key.startswith("pooling_mode_")
    }
    settings.setdefault("made", []).append([cls.__name__, options])
    return cls(*arguments, **options)


def _prompts(dice):
    if dice.chance(0.4):
        return {}
    prompts = {"query": dice.choice(["query: ", " Find", ""]), "document": "the "}
    return {"prompts": prompts, **dice.some(0.7, default_prompt_name=list(prompts))}


def _modules(base, limit, dice, settings):
    options = {"max_seq_length": dice.choice([12, 20, limit]), **dice.some(0.2, do_lower_case=[True])}
    texts = [{"max_length": 14}, {"add_special_tokens": False}, {"truncation": "only_first"}]
    options |= dice.some(0.08, processing_kwargs=[{dice.choice(["text", "common"]): text} for text in texts])
    modules = [_made(models.Transformer, str(base), settings=settings, **options)]
    if dice.chance(0.75):
        pooling = {"pooling_mode": dice.choice(_POOLINGS)}
    else:
        pooling = {f"pooling_mode_{flag}": True for flag in dice.sample(_FLAGS, 2)}
    pooling |= dice.some(0.3, include_prompt=[False])
    modules.append(_made(models.Pooling, 8, settings=settings, **pooling))
    width = modules[-1].pooling_output_dimension
    tokens = {"module_input_name": ["token_embeddings"], "module_output_name": ["token_embeddings", "other"]}
    kinds = ["Dense"] * 6 + ["Dropout", "Dropout", "Normalize", "LayerNorm"]
    for kind in dice.sample(kinds, dice.choice([0, 0, 1, 2])) + ["Normalize"] * dice.chance(0.5):
        if kind == "Dense":
            options = dice.some(0.5, bias=[False], activation_function=_ACTIVATIONS)
            options |= dice.some(0.3, use_residual=[True]) | dice.some(0.05, module_output_name=["other"])
            module, width = _made(models.Dense, width, 6, settings=settings, **options), 6
        elif kind == "LayerNorm":
            module = _made(models.LayerNorm, width, settings=settings)
        else:
            module = _made(getattr(models, kind), settings=settings, **dice.some(0.15, **tokens))
        modules.append(randomise(module, dice))
    return modules


def _embedder(base, folder, dice, settings):
    limit = save_model(base, dice, settings, "")
    options = _prompts(dice) | dice.some(0.2, truncate_dim=[4, 100], similarity_fn_name=["dot"])
    modules = _modules(base, limit, dice, settings)
    _made(st.SentenceTransformer, settings=settings, modules=modules, device="cpu", **options).save(
        str(folder), create_model_card=False
    )
    del settings["made"][-1][1]["modules"]
    edits = settings["edits"] = dice.some(0.15, max_seq_length=[10, limit], do_lower_case=[True])
    edit(folder / "sentence_bert_config.json", lambda config: config | edits)
    age(folder, dice, settings)
    model = st.SentenceTransformer(str(folder), device="cpu")
    return False, lambda text: {"embedding": model.encode([text], show_progress_bar=False)[0]}


def _cross_encoder(base, folder, dice, settings):
    limit = save_model(base, dice, settings, "ForSequenceClassification", num_labels=dice.choice([1, 1, 3]))
    options = _prompts(dice) | dice.some(0.5, activation_fn=_ACTIVATIONS)
    length = dice.choice([20, limit])
    model = _made(st.CrossEncoder, str(base), settings=settings, max_length=length, device="cpu", **options)
    model.tokenizer.model_max_length = length  # Version 3 saves it nowhere else.
    model.save_pretrained(str(folder))
    (folder / "README.md").unlink(missing_ok=True)
    model = st.CrossEncoder(str(folder), device="cpu")
    if not IS_3:
        settings["activation"] = type(model.activation_fn).__name__
    plain = {"activation_fct" if IS_3 else "activation_fn": torch.nn.Identity(), "show_progress_bar": False}
    # Version 3 saves a plain transformers classifier, so nothing shows that it strips texts: the caller must.
    settings["stripped_by_caller"] = IS_3
    return True, lambda *pair: {"logits": model.predict([list(pair)], **plain).reshape(-1)}


def save(folder, dice, settings):
    base = material.scratch("base")
    shutil.rmtree(base, ignore_errors=True)
    return (_cross_encoder if dice.chance(0.3) else _embedder)(base, folder, dice, settings)
