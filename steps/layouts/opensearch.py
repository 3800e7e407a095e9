"""The zip that OpenSearch's ml-commons loads, and the request that registers it."""

import shutil
import zipfile
from pathlib import Path

from engine import Json, digest_file
from steps.artifacts import ModelInfo
from steps.files.text_files import read_json
from steps.layouts.parts.graph import Graph, consumer_graph, embedding_width
from steps.layouts.parts.layout import Consumer, Job, Layout, Written, write_json
from steps.layouts.parts.replay import replay
from steps.layouts.parts.tokenizer import TOKENIZER, text_setup, write_tokenizer
from steps.onnx.files import save
from steps.samples import takes_pairs

_ZIP, _REQUEST, _GRAPH = "model.zip", "register.json", "model.onnx"
_EMBEDDING, _SIMILARITY = "TEXT_EMBEDDING", "TEXT_SIMILARITY"
_TYPES_WITH_TOKEN_TYPES = ("bert", "albert")
# What ml-commons is built with.
_ONNXRUNTIME, _MOST_TOKENS = "1.16", 512


def _write(job: Job) -> Written:
    info, function = job.model.info, _function(job)
    setup = text_setup(job)
    if setup.max_length > _MOST_TOKENS:
        raise job.refuse(
            f"cannot keep a length of {setup.max_length} tokens: OpenSearch cuts texts at {_MOST_TOKENS}",
            f"Put attach_tokenizer before validate, with `max_length: {_MOST_TOKENS}`.",
        )
    if not f"{(info.oldest_runtime or {}).get('onnxruntime')}.".startswith(f"{_ONNXRUNTIME}."):
        job.note(
            f"OpenSearch runs onnxruntime {_ONNXRUNTIME}, which this model was not fitted to: "
            f"put target_runtime before validate, with `onnxruntime: {_ONNXRUNTIME}`"
        )
    graph = consumer_graph(job, setup, applies_sigmoid=False)
    write_tokenizer(job, setup, job.scratch)
    if save(graph.model, job.scratch / _GRAPH):
        raise job.refuse("takes no model of 2 GB or more", "Quantize it.")
    _zip([job.scratch / _GRAPH, job.scratch / TOKENIZER], job.out / _ZIP)
    request = {
        "name": job.options["name"],
        "version": "1.0.0",
        "function_name": function,
        "model_format": "ONNX",
        "model_content_size_in_bytes": (job.out / _ZIP).stat().st_size,
        "model_content_hash_value": digest_file(job.out / _ZIP),
        "model_config": _model_config(info, graph, function),
        "url": job.options["url"],
    }
    write_json(job.out / _REQUEST, request)
    card = [
        f"Put `{_ZIP}` at the `url` in `{_REQUEST}`, and post that file to `/_plugins/_ml/models/_register`.",
    ]
    return Written(setup.facts, card)


def _function(job: Job) -> str:
    info = job.model.info
    if info.task == "sentence-embedding":
        return _EMBEDDING
    outputs = [(spec.role, spec.shape[1:]) for spec in info.outputs]
    if takes_pairs(info) and outputs in ([("logits", [1])], [("scores", [])]):
        return _SIMILARITY
    raise job.refuse(
        f"takes sentence embeddings, and rerankers with one score for a pair, but not {info.task or 'this'}",
        "Export it with `task: sentence-embedding`, or use `layout: triton`.",
    )


def _model_config(info: ModelInfo, graph: Graph, function: str) -> Json:
    # The type decides nothing but whether the graph is fed token types.
    family = info.encoder.family or "encoder"
    if ("token_type_ids" in graph.input_names) != (family in _TYPES_WITH_TOKEN_TYPES):
        family = "bert" if "token_type_ids" in graph.input_names else "encoder"
    if function == _SIMILARITY:
        return {"model_type": family, "embedding_dimension": 1, "framework_type": "huggingface_transformers"}
    return {
        "model_type": family,
        "embedding_dimension": embedding_width(info),
        "framework_type": "sentence_transformers",
        "pooling_mode": "mean",
        "normalize_result": bool(info.normalize),
    }


def _zip(files: list[Path], target: Path) -> None:
    """Not compressed, as zlib's versions compress differently."""
    with zipfile.ZipFile(target, "w") as archive:
        for file in files:
            entry = zipfile.ZipInfo(file.name)  # Dated 1980.
            entry.create_system, entry.external_attr, entry.file_size = 3, 0o100644 << 16, file.stat().st_size
            with file.open("rb") as source, archive.open(entry, "w") as sink:
                shutil.copyfileobj(source, sink)


def _open(job: Job) -> Consumer:
    request = read_json(job.out / _REQUEST)
    config, fed = request["model_config"], ["input_ids", "attention_mask"]
    if config["model_type"] in _TYPES_WITH_TOKEN_TYPES:
        fed.append("token_type_ids")
    unpacked = job.scratch / "unpacked"
    shutil.unpack_archive(job.out / _ZIP, unpacked)
    pools, normalizes = config.get("pooling_mode") == "mean", config.get("normalize_result", False)
    return replay(unpacked / _GRAPH, unpacked / TOKENIZER, fed, pools=pools, normalizes=normalizes)


LAYOUT = Layout(
    write=_write,
    open=_open,
    tokenizes=True,
    batches=False,
    options={"name": "model", "url": f"file:///usr/share/opensearch/{_ZIP}"},
)
