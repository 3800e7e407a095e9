"""A model repository for Triton's onnxruntime back end. The model goes in as it is, with its tokenizer."""

import re
from functools import partial

from google.protobuf.text_encoding import CEscape

from engine import link
from steps.artifacts import TensorSpec
from steps.layouts.parts.layout import Consumer, Job, Layout, Written
from steps.model_card import LIBRARY_NOTICE
from steps.onnx.session import open_session, run_session
from steps.targets import library_name, this_machine
from steps.text.files import has_tokenizer

_CONFIG, _VERSION = "config.pbtxt", "1"
_EXTENSIONS = "libortextensions.so"
_TYPES = {
    **{name: name.upper() for name in ("bool", "string")},
    **{f"{sign}int{bits}": f"{sign}int{bits}".upper() for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
}


def _write(job: Job) -> Written:
    model, info, name = job.model, job.model.info, job.options["name"]
    version = job.out / name / _VERSION
    for file in model.files:
        link(file, version / file.name)
    if has_tokenizer(model.tokenizer_folder):
        link(model.tokenizer_folder, version / "tokenizer")
    card = ['```sh\ncd {stem} && tritonserver --model-repository "$PWD"\n```']
    libraries = []
    if info.kernels:
        for library in map(library_name, info.kernels):
            link(model.folder / library, version / library)
        # Triton hands the path to the system as it is, so it counts from the server's working folder.
        libraries.append(f"{name}/{_VERSION}/{library_name(info.kernels[0])}")
        card.append(f"Start it from that folder, where `{_CONFIG}` finds the library for {info.kernels[0]}.")
        card.append(LIBRARY_NOTICE)
    if "ai.onnx.contrib" in info.opsets:
        libraries.append(_EXTENSIONS)
        needs = f"the server needs {_EXTENSIONS}, a stand-alone onnxruntime-extensions, on its library path"
        job.note(f"{needs}: the one in the Python wheel loads only inside Python")
        card.append(f"For the tokenizer, {needs}.")

    lines = [f"name: {_quoted(name)}", 'backend: "onnxruntime"', "max_batch_size: 0"]
    lines += [_tensor(job, "input", spec) for spec in info.released_inputs]
    lines += [_tensor(job, "output", spec) for spec in info.released_outputs]
    lines.append(f"instance_group {{ kind: {'KIND_GPU' if info.use_gpu else 'KIND_CPU'} }}")
    if libraries:
        named = " ".join(f"op_library_filename: {_quoted(library)}" for library in libraries)
        lines.append(f"model_operations {{ {named} }}")
    (job.out / name / _CONFIG).write_bytes("".join(f"{line}\n" for line in lines).encode())
    text = {"max_length": info.text.max_length, "added_prompt": info.text.prompt or None} if info.text else {}
    return Written({"name": name, "libraries": libraries, **text}, card)


def _tensor(job: Job, side: str, spec: TensorSpec) -> str:
    if not spec.shape or spec.dtype not in _TYPES:
        raise job.refuse(
            f'cannot state the {side} "{spec.name}", {spec.dtype} {spec.shape}',
            "Triton takes tensors of numbers or strings, with at least one axis. Export it so.",
        )
    dims = [size if isinstance(size, int) else -1 for size in spec.shape]
    return f"{side} {{ name: {_quoted(spec.name)} data_type: TYPE_{_TYPES[spec.dtype]} dims: {dims} }}"


def _quoted(text: str) -> str:
    return f'"{CEscape(text.encode(), as_utf8=False)}"'


def _open(job: Job) -> Consumer:
    """The wheel's extensions stand in for the server's, and this machine's kernels for another's."""
    [config] = job.out.glob(f"*/{_CONFIG}")
    libraries = re.findall(r'op_library_filename: "([^"]*)"', config.read_text(encoding="ascii"))
    kernels = next((job.out / path for path in libraries if path != _EXTENSIONS), None)
    if kernels and kernels.stem != this_machine():
        kernels = job.model.library
    graph = config.parent / _VERSION / "model.onnx"
    return partial(
        run_session, open_session(graph, extensions=_EXTENSIONS in libraries, library=kernels, quiet=True)
    )


LAYOUT = Layout(write=_write, open=_open, tokenizes=False, options={"name": "model"})
