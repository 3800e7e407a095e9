"""Runs the source that a model was made from, to have something true to compare the model with."""

from functools import partial

from steps.artifacts import OnnxModel
from steps.model.evaluate import evaluate
from steps.onnx.session import open_session, run_session
from steps.sources.correspondence import Correspondence, Runner, as_core
from steps.sources.encoder.plan import describe_source


def open_reference(model: OnnxModel) -> Runner:
    """A function from the core's feeds to what the source answers, under the core's output names."""
    source, folder = Correspondence.model_validate(model.info.reference), model.source_folder
    if source.kind == "encoder":
        return partial(evaluate, describe_source(folder, source))
    if source.kind == "onnx":
        session = open_session(folder / "model.onnx", extensions="ai.onnx.contrib" in source.opsets)
        return as_core(partial(run_session, session), source)
    if source.kind == "program":
        from steps.sources.paddle.programs.run import open_program

        return as_core(open_program(folder), source)

    from steps.sources.paddle.user_layer import open_user_layer

    return as_core(open_user_layer(folder, source.inputs, note=lambda _: None).run, source)
