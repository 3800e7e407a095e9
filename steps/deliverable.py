"""What a release holds of an ONNX model. No step may use this module, or rewording would rebuild models."""

from engine import Deliverable
from steps.artifacts import OnnxModel
from steps.model_card import LIBRARY_NOTICE, model_card
from steps.targets import library_name
from steps.tasks import task_named
from steps.text.files import has_tokenizer


def deliverable(model: OnnxModel) -> Deliverable:
    info = model.info
    files = {"{stem}.onnx": model.path.name, **{data.name: data.name for data in model.files[1:]}}
    # Whoever tokenizes, or reads the outputs token by token, needs the vocabulary.
    needs_vocabulary = (
        info.text is None or info.text.exposes("input_ids") or task_named(info.task).needs_vocabulary
    )
    vocabulary = sorted(model.tokenizer_folder.glob("*")) if needs_vocabulary else []
    if not has_tokenizer(model.tokenizer_folder):  # Its settings travel without one too.
        vocabulary = []
    files |= {f"{{stem}}.tokenizer/{file.name}": f"tokenizer/{file.name}" for file in vocabulary}
    kernels = {target: library_name(target) for target in info.kernels}
    files |= {name: name for name in kernels.values()}
    packages = ["onnxruntime", *(["onnxruntime-extensions"] if "ai.onnx.contrib" in info.opsets else [])]
    manifest = {
        **info.model_dump(
            include={"task", "labels", "problem_type", "prompt", "encoder", "precision", "layout"}
            | {"activation", "pooling", "normalize", "output_precision", "license", "overrides"}
        ),
        "signature": {
            "inputs": [spec.model_dump() for spec in info.released_inputs],
            "outputs": [spec.model_dump() for spec in info.released_outputs],
        },
        "tokenizer": info.text and info.text.model_dump(exclude={"exposed"}),
        "validations": [each.model_dump() for each in model.validations()],
        "runtime": {
            "packages": packages,
            "oldest": info.oldest_runtime,
            "ir_version": info.ir_version,
            "opsets": info.opsets,
            **({"kernels": {"libraries": kernels, "notice": LIBRARY_NOTICE}} if kernels else {}),
        },
    }
    texts = {}
    if info.text:
        from steps.answers.release_file import release_file

        texts["{stem}.py"] = release_file(model, manifest)
    front = {"library_name": "onnx", "license": info.license, "pipeline_tag": task_named(info.task).hub_tag}
    return Deliverable(
        files=files,
        texts=texts,
        manifest=manifest,
        card=model_card(manifest, bool(vocabulary), task_named(info.task).finds_spans),
        front_matter={key: value for key, value in front.items() if value},
    )
