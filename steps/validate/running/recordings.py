"""Runs the source or a model over batches and keeps its answers, so that judging them again runs nothing."""

import gc
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from pydantic import Field

from engine import Context, Json, StepError, host_id
from steps.artifacts import ModelInfo, OnnxModel, Record
from steps.measure.library.run import open_library
from steps.measure.library.script import TOKENS
from steps.measure.reference import open_reference
from steps.measure.saved import Saved
from steps.model.tensor import Array, Tensors
from steps.model.threads import side_by_side
from steps.onnx.session import RUNTIME_ERRORS, open_session, run_session
from steps.samples.batches import Batch
from steps.sources.paddle.runtime import (
    choose_fast_kernels,
    ignore_paddle_flags,
    paddle_reason,
    paddle_threads,
)
from steps.validate.running.rows import may_be_per_token, of_first_windows, real_part, row_of, saved_row
from steps.validate.suite import Suite

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# onnxruntime raises the built-in ones for feeds that it refuses.
_RUN_ERRORS: tuple[type[Exception], ...] = (*RUNTIME_ERRORS, ValueError, RuntimeError)
# At least so many runs, and more until so many seconds have passed.
_TIMING, _STAGE_TIMING = (5, 0.3), (3, 0.1)
_MAX_TIMINGS = 100


class Run(Record):
    """What happened, besides the answers."""

    provider: str | None = None
    latency_ms: float | None = None
    failures: dict[str, str] = Field(default_factory=dict)
    """By a batch's digest, why it did not run."""
    tokens: list[str] = Field(default_factory=list)
    """The roles of the token tensors that a reference made from the texts itself."""


@dataclass(frozen=True)
class Recording:
    folder: Path
    outputs: list[str]
    run: Run
    fresh: bool
    """Made in this run, and not recalled from an earlier one."""

    def answers(self, batches: Sequence[Batch]) -> Iterator[Tensors]:
        """Each row's outputs. They are read a batch at a time, since they may not fit in memory."""
        for batch in batches:
            with np.load(self.folder / f"{batch.digest}.npz") as stored:
                for row in range(len(batch.rows)):
                    yield {name: stored[f"{row}.{index}"] for index, name in enumerate(self.outputs)}

    def tokens(self, batch: Batch) -> list[Tensors]:
        """Each row's, without padding."""
        with np.load(self.folder / f"{batch.digest}.npz") as stored:
            rows = range(len(batch.rows))
            return [{role: stored[f"{row}.{role}"] for role in self.run.tokens} for row in rows]


def record_source(
    model: OnnxModel, batches: Sequence[Batch], threads: int | None, context: Context
) -> Recording:
    info = model.info

    def build(folder: Path) -> Run:
        context.progress("loading the source")
        ordered = list({batch.digest: batch for batch in batches}.values())
        # Paddle and onnxruntime have threads of their own. The largest first, so that ours end together.
        if in_numpy := info.reference["kind"] == "encoder":
            ordered.sort(key=lambda batch: -sum(feed.size for feed in batch.feeds.values()))
        with opened_source(model, threads) as source:

            def answer(batch: Batch) -> None:
                _save(folder, batch, source(batch), info)

            answered = side_by_side(answer, ordered, threads) if in_numpy else map(answer, ordered)
            for done, _ in enumerate(answered, start=1):
                context.progress("running the source", done, len(ordered))
        return Run()

    return _recording("source", source_material(model, context), build, info, batches, context)


@contextmanager
def opened_source(model: OnnxModel, threads: int | None) -> Iterator[Callable[[Batch], Tensors]]:
    in_paddle = model.info.reference["kind"] in ("program", "layer")
    if in_paddle:
        ignore_paddle_flags()
        choose_fast_kernels()
    source = open_reference(model)
    with paddle_threads(threads) if in_paddle else nullcontext():
        yield partial(_ask_source, source)


def source_material(model: OnnxModel, context: Context) -> Json:
    return {"source": context.digest(model.source_folder), "reference": model.info.reference}


def record_library(
    model: OnnxModel, python: str, job: Json, batches: Sequence[Batch], context: Context
) -> Recording:
    def build(folder: Path) -> Run:
        context.progress(f"loading the source in {job['library']}")
        with open_library(model, python, job, context) as library:
            for batch in _counted(batches, f"running {job['library']}", context):
                answer = library(batch)
                tokens = {role: answer[role] for role in TOKENS if model.info.text and role in answer}
                real = np.not_equal(answer.get("attention_mask", 1), 0)
                by_row = [real_part(tokens, real, row) for row in range(len(batch.rows))]
                _save(folder, batch, answer, model.info, by_row)
        return Run(tokens=list(tokens))

    folders = (model.source_folder, model.tokenizer_folder)
    material = {
        "files": [context.digest(folder) for folder in folders if folder.exists()],
        "reference": model.info.reference,
        "job": job,
        "libraries": context.pin,
    }
    return _recording("library", material, build, model.info, batches, context)


def record_answers(
    name: str,
    material: Json,
    answer: Callable[[Batch], Tensors],
    info: ModelInfo,
    batches: Sequence[Batch],
    context: Context,
) -> Recording:
    """Of anything else that gives the model's outputs."""

    def build(folder: Path) -> Run:
        for batch in _counted(batches, f"running {name}", context):
            _save(folder, batch, answer(batch), info)
        return Run()

    return _recording("other", material, build, info, batches, context)


def record_saved(saved: Saved, suite: Suite, info: ModelInfo, context: Context) -> Recording:
    """Cuts the user's rows to the suite's batches. That runs nothing, so it is not kept."""
    folder = context.scratch / "saved"
    folder.mkdir()
    for batch in suite.batches.main:
        own = suite.tokens(batch).mask != 0 if info.text else None
        rows = [
            [saved_row(saved, spec, batch, place, own) for spec in info.outputs]
            for place in range(len(batch.rows))
        ]
        tokens = [real_part(saved.tokens, saved.real, row) for row in batch.rows if saved.real is not None]
        _write(folder, batch, rows, tokens)
    roles = [] if saved.real is None else list(saved.tokens)
    return Recording(folder, [spec.name for spec in info.outputs], Run(tokens=roles), fresh=True)


def record_model(
    model: OnnxModel,
    batches: Sequence[Batch],
    timed: Batch,
    threads: int | None,
    context: Context,
    *,
    is_stage: bool = False,
) -> Recording:
    """`timed` is one of `batches`. An earlier stage is only charted, so it is opened and timed in haste."""
    info = model.info

    def build(folder: Path) -> Run:
        context.progress(f"loading the model from {info.step}")
        try:
            session = open_model(model, model.path, threads, map_weights=is_stage and not model.library)
        except RUNTIME_ERRORS as error:
            return Run(failures={batch.digest: _reason(error) for batch in batches})
        failures = {}
        for batch in _counted(batches, f"running the model from {info.step}", context):
            try:
                outputs = run_session(session, feeds_of(batch, info))
            except _RUN_ERRORS as error:
                failures[batch.digest] = _reason(error)
            else:
                _save(folder, batch, of_first_windows(outputs, info), info)
        latency = None if timed.digest in failures else _latency_ms(session, feeds_of(timed, info), is_stage)
        return Run(provider=session.get_providers()[0], latency_ms=latency, failures=failures)

    material = {**model_material(model, threads, context), "timed": timed.digest, "stage": is_stage}
    return _recording("model", material, build, info, batches, context)


def open_model(
    model: OnnxModel, graph: Path, threads: int | None, *, map_weights: bool = False
) -> onnxruntime.InferenceSession:
    """`graph` is the released one, or the core."""
    return open_session(
        graph,
        extensions="ai.onnx.contrib" in model.info.opsets,
        library=model.library,
        threads=threads or 0,
        providers=_providers(model.info),
        map_weights=map_weights,
    )


def model_material(model: OnnxModel, threads: int | None, context: Context) -> Json:
    return {
        "files": [context.digest(file) for file in (*model.files, model.library) if file],
        "machine": [*machine(threads, is_compiled=bool(model.library)), _providers(model.info)],
    }


def machine(threads: int | None, *, is_compiled: bool) -> list[str | int | None]:
    """Timings, and the low bits of the answers, hold only for the machine that made them."""
    return [host_id(), threads, os.environ.get("ENGINE_KERNELS") if is_compiled else None]


def _providers(info: ModelInfo) -> list[str]:
    return [CUDA, CPU] if info.use_gpu and CUDA in onnxruntime.get_available_providers() else [CPU]


def _recording(
    name: str,
    material: dict[str, Any],
    record: Callable[[Path], Run],
    info: ModelInfo,
    batches: Sequence[Batch],
    context: Context,
) -> Recording:
    fresh = False

    def build(folder: Path) -> None:
        nonlocal fresh
        fresh = True
        (folder / "run.json").write_text(record(folder).model_dump_json(), encoding="utf-8")
        # Paddle layers hold cycles, and would keep their weights while the next model loads.
        gc.collect()

    outputs = [spec.name for spec in info.outputs]
    material = {
        **material,
        "outputs": [[spec.name, may_be_per_token(spec)] for spec in info.outputs],
        "batches": [batch.digest for batch in batches],
    }
    folder = context.memo(name, material, build)
    return Recording(folder, outputs, Run.model_validate_json((folder / "run.json").read_bytes()), fresh)


def _ask_source(source: Callable[[Tensors], Tensors], batch: Batch) -> Tensors:
    try:
        return source(batch.feeds)
    except Exception as error:  # The user's own code may raise anything.
        reason = _reason(error) if isinstance(error, RUNTIME_ERRORS) else paddle_reason(error)
        raise StepError(
            f"the source itself cannot run a batch of shape {batch.shape}: {reason}",
            hint="Set data to inputs that it takes: texts, or an .npz file with an array for each input.",
        ) from None


def _counted(batches: Sequence[Batch], label: str, context: Context) -> Iterator[Batch]:
    for done, batch in enumerate(batches):
        context.progress(label, done, len(batches))
        yield batch


def feeds_of(batch: Batch, info: ModelInfo) -> Tensors:
    if info.text:
        return {name: np.array(texts, dtype=object) for name, texts in batch.texts.items()}
    return {spec.name: batch.feeds[spec.name].astype(spec.dtype, copy=False) for spec in info.inputs}


def _save(
    folder: Path, batch: Batch, outputs: Tensors, info: ModelInfo, tokens: Sequence[Tensors] = ()
) -> None:
    rows = [
        [row_of(np.asarray(outputs[spec.name]), spec, batch, row) for spec in info.outputs]
        for row in range(len(batch.rows))
    ]
    _write(folder, batch, rows, tokens)


def _write(folder: Path, batch: Batch, rows: list[list[Array]], tokens: Sequence[Tensors]) -> None:
    arrays: dict[str, Any] = {
        f"{row}.{index}": array for row, outputs in enumerate(rows) for index, array in enumerate(outputs)
    }
    arrays |= {f"{row}.{role}": ids for row, each in enumerate(tokens) for role, ids in each.items()}
    np.savez(folder / f"{batch.digest}.npz", **arrays)


def _latency_ms(session: onnxruntime.InferenceSession, feeds: Tensors, is_stage: bool) -> float:
    least, budget = _STAGE_TIMING if is_stage else _TIMING
    seconds: list[float] = []
    while len(seconds) < least or (len(seconds) < _MAX_TIMINGS and sum(seconds) < budget):
        start = time.perf_counter()
        session.run(None, feeds)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:400]
