"""What the user's library is asked to do, so that it answers the question that the recipe asks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from engine import Context, Json, StepError
from steps.artifacts import ModelInfo, OnnxModel
from steps.checkpoint.store import read_contents
from steps.measure.library.interpreter import serving
from steps.model.rounded import rounded
from steps.model.tensor import Array, Tensors
from steps.samples.batches import Batch
from steps.sources.checkpoints.adapter_config import ADAPTER_FOLDER
from steps.sources.correspondence import Correspondence
from steps.sources.original import has_original, read_patches, restore_original
from steps.tasks import task_named
from steps.text.chat import is_chat

_KINDS = {"program": "a Paddle inference program", "onnx": "an ONNX file", "layer": "a layer of your own"}
_FRAMEWORKS = {"transformers": "torch", "sentence-transformers": "torch", "paddlenlp": "paddlepaddle"}
_PLAIN_POOLINGS = ("mean", "cls", "max")
_WAY_OUT = "Save outputs from your own code, and give `reference` that .npz file."


def job_for(model: OnnxModel, versions: Json, note: Callable[[str], None]) -> Json:
    """What the script needs besides the files. All that the recipe adds to them is noted."""
    info, source = model.info, Correspondence.model_validate(model.info.reference)
    if not has_original(model.source_folder):
        kind = _KINDS.get(source.kind, "in a format of ERNIE's own or of paddle.static.save")
        raise _refusal(f"the source is {kind}, which transformers and PaddleNLP do not load", _WAY_OUT)
    contents, task = read_contents(model.source_folder), task_named(info.task)
    setfit = contents.setfit if task.claims(contents) else None
    has_modules = bool(setfit) or (task.reads_modules and bool(contents.sentence_modules))
    library = "transformers" if contents.library == "huggingface" else "paddlenlp"
    library = "sentence-transformers" if has_modules or task.is_specialised else library
    if task.is_specialised and not info.text:
        hint = "Put this validate step after attach_tokenizer."
        raise _refusal(f"{library} runs a {info.task} model on texts, and this one takes tokens", hint)
    for needed in (library, _FRAMEWORKS[library]):
        if not versions.keys() & {needed, f"{needed}-gpu"}:
            message = f"this source needs {needed}, which the reference's interpreter does not have"
            raise _refusal(message, "Install it there, or name the interpreter that trained the model.")
    if info.text and info.text.special_tokens:
        raise _refusal(f"attach_tokenizer's `special_tokens` cannot be passed on to {library}", _WAY_OUT)

    if (
        info.text
        and info.text.template
        and not is_chat(model.tokenizer_folder, is_reranker=task.always_pairs)
    ):
        raise _refusal(f"attach_tokenizer's `template` cannot be passed on to {library}", _WAY_OUT)

    pooling, normalize = source.plan.get("pooling"), source.plan.get("normalize")
    pools_plainly = task.reads_modules and not has_modules
    if pools_plainly and (pooling := pooling or "mean") not in _PLAIN_POOLINGS:
        raise _refusal(f"{library} has no {pooling} pooling, and the source names no modules", _WAY_OUT)
    if pools_plainly:
        note(f"The source has no pooling of its own, so the token vectors from {library} were pooled for it.")
    patches = read_patches(model.source_folder)
    asked = {
        "set": [f"{key}={value}" for patch in patches for key, value in patch["set"].items()],
        "unset": [key for patch in patches for key in patch["unset"]],
        "inputs": source.plan.get("inputs"),
        "outputs": len(info.outputs) < len(task.outputs) and source.outputs,
        "rename": [f"{old} to {new}" for old, new in source.renamed.items()],
        "pooling": pooling and [pooling],
        "normalize": normalize is not None and [str(normalize).lower()],
        "truncate_dim": (width := source.plan.get("truncate_dim")) and [str(width)],
        "output_precision": info.output_precision and [info.output_precision],
        "prompt": info.text and info.text.prompt and [repr(info.text.prompt)],
        "max_length": info.text and [str(info.text.max_length)],
        "pairs": info.text and info.text.pairs and ["true"],
    }
    if told := [f"{name}: {', '.join(values)}" for name, values in asked.items() if values]:
        note(f"The reference follows the recipe in {'; '.join(told)}.")
    if info.prompt:
        note(f"The prompt {info.prompt!r} is left to the caller, so {library} did not add it either.")
    return {
        "library": library,
        "class": task.classes[-1] if task.classes else "Model",
        "inputs": [spec.role for spec in info.inputs],
        "outputs": ["last_hidden_state"] if pools_plainly else list(task.outputs),
        "pooling": pooling,
        "normalize": info.normalize if width else normalize,
        "truncate_dim": width,
        "task": info.task if task.is_specialised else None,
        "side": info.text and info.text.side and info.text.side.model_dump(include={"name", "marker"}),
        "is_worded": bool(info.text and info.text.template),
        "labels": len(info.labels or ()),
        "setfit": setfit and setfit.model_dump(),
        "prompt": info.text.prompt if info.text else "",
        "max_length": info.text and info.text.max_length,
    }


@contextmanager
def open_library(
    model: OnnxModel, python: str, job: Json, context: Context
) -> Iterator[Callable[[Batch], Tensors]]:
    """Gives a function from a batch to the library's outputs, by the model's names, and tokens, by role."""
    info, folder = model.info, context.scratch / "library"
    encoder = restore_original(model.source_folder, model.tokenizer_folder, folder / "source", context)
    listing = next(folder.rglob("modules.json"), None)
    places = {"encoder": str(encoder), "root": str(listing.parent if listing else encoder)}
    places["adapter"] = str(next(folder.rglob(ADAPTER_FOLDER), ""))
    with serving(python, job | places, folder) as ask:

        def run(batch: Batch) -> Tensors:
            feeds: dict[str, Any] = {str(spec.role): batch.feeds[spec.name] for spec in info.inputs}
            feeds.setdefault("attention_mask", (feeds["input_ids"] != info.encoder.pad_id).astype("int64"))
            np.savez(folder / "asked.npz", **({} if info.text else feeds))
            ask(batch.texts if info.text else {})
            with np.load(folder / "answer.npz") as answer:
                if job["side"]:
                    return _in_place(dict(answer), feeds["output_mask"] != 0, info)
                if lacking := [spec.role for spec in info.outputs if spec.role not in answer]:
                    hint = "Leave it out with export's `outputs`."
                    raise _refusal(f"{job['library']} gives no {lacking[0]} for this model", hint)
                return dict(answer) | {
                    spec.name: rounded(answer[spec.role], info.output_precision) for spec in info.outputs
                }

        yield run


def _in_place(answer: Tensors, counted: Array, info: ModelInfo) -> Tensors:
    """The library gives only the vectors that count. Where it counts others, the masks differ."""
    places = np.zeros((*counted.shape, answer["row0"].shape[-1]), np.float32)
    for row, own in enumerate(counted):
        if len(vectors := answer[f"row{row}"]) == own.sum():
            places[row, own] = vectors
    by_role = {"token_embeddings": places, "token_mask": np.asarray(places.any(axis=-1))}
    return {spec.name: by_role[str(spec.role)] for spec in info.outputs}


def _refusal(message: str, hint: str) -> StepError:
    return StepError(message, hint=hint, option="reference")
