"""Settles what the model is held to, has it answer, and says what it can and cannot catch."""

from dataclasses import dataclass

from engine import Context, StepError
from steps.artifacts import ModelInfo, OnnxModel, Validation
from steps.files.collection import Collection
from steps.files.data_file import DataFile
from steps.measure.library.interpreter import library_versions
from steps.measure.library.run import job_for
from steps.measure.saved import read_saved
from steps.validate.options import Interpreter, ValidateOptions
from steps.validate.running.recordings import Recording, record_library, record_saved, record_source
from steps.validate.suite import Suite, choose_suite

_STEPS = "It catches faults of export, fusion, quantization and the tokenizer's graph"
_FED_ALIKE = f"{_STEPS}, but not a wrong tokenizer or an input in the wrong role, since both are fed alike."
_BUILT_IN = {
    "encoder": (
        "the built-in NumPy evaluator",
        f"{_STEPS}, but not a misread config, tensor or tokenizer, since it shares the model's reading.",
    ),
    "program": ("Paddle, running the source program", _FED_ALIKE),
    "layer": ("Paddle, running the source layer", _FED_ALIKE),
    "onnx": (
        "onnxruntime, running the ONNX file that was loaded",
        "It catches faults of fusion, quantization and the tokenizer's graph, but none that the file already "
        "had, nor a wrong tokenizer or an input in the wrong role.",
    ),
}


@dataclass(frozen=True)
class Reference:
    named: Validation
    suite: Suite
    info: ModelInfo
    """The model's, with only the outputs that the reference has."""
    answers: Recording
    """To the suite's main batches."""
    probes: Recording
    """To its rows alone and together, with every output."""


def choose_reference(
    model: OnnxModel, data: DataFile | Collection | None, options: ValidateOptions, context: Context
) -> Reference:
    if options.reference is None:
        return _built_in(model, choose_suite(model, data, context, options.half), options.threads, context)
    if isinstance(options.reference, Interpreter):
        return _library(
            model, options.reference.python, choose_suite(model, data, context, options.half), context
        )

    info = model.info
    saved = read_saved(options.reference, model, context.note).halved(options.half)
    suite = choose_suite(model, saved.data, context)
    limit = "only on the rows that were saved"
    if missing := ", ".join(spec.name for spec in info.outputs if spec.name not in saved.outputs):
        limit += f". The file lacks {missing}, which was not compared"
    named = Validation(reference="outputs saved from the owner's own code", scope=_independent(info, limit))
    compared = info.model_copy(update={"outputs": [s for s in info.outputs if s.name in saved.outputs]})
    # A file cannot be asked how a row changes with its batch.
    probes = record_source(model, suite.batches.asked[len(suite.batches.main) :], options.threads, context)
    return Reference(named, suite, compared, record_saved(saved, suite, compared, context), probes)


def _built_in(model: OnnxModel, suite: Suite, threads: int | None, context: Context) -> Reference:
    answers = record_source(model, suite.batches.asked, threads, context)
    name, scope = _BUILT_IN[model.info.reference["kind"]]
    return Reference(Validation(reference=name, scope=scope), suite, model.info, answers, answers)


def _library(model: OnnxModel, python: str, suite: Suite, context: Context) -> Reference:
    versions, pinned = library_versions(python), (context.pin or {})["reference"]
    for name in sorted(versions.keys() | pinned.keys()):
        if versions.get(name) != pinned.get(name):
            raise StepError(
                f"{python} has {name} {versions.get(name, 'missing')}, "
                f"but the build is pinned to {pinned.get(name, 'none')}",
                hint="Install the pinned versions, or run `engine lock --update`.",
                option="reference",
            )
    job = job_for(model, versions, context.note)
    answers = record_library(model, python, job, suite.batches.asked, context)
    named = Validation(
        reference=f"{job['library']} {versions[job['library']]}, running the original files",
        scope=_independent(
            model.info, "not a fault in the files themselves, nor in what the recipe asks for"
        ),
    )
    return Reference(named, suite, model.info, answers, answers)


def _independent(info: ModelInfo, limit: str) -> str:
    misread = "config, tensor or tokenizer" if info.text else "config or tensor"
    return f"It catches a misread {misread} and the faults of every later step, but {limit}."
