"""The gate between a model and its release."""

from engine import Context, Json, PinContext, link, step
from steps.artifacts import OnnxModel
from steps.files.hub_address import HubAddress
from steps.validate.options import Interpreter, ValidateOptions


def _pin(options: ValidateOptions, context: PinContext) -> Json | None:
    pin: Json = {}
    if isinstance(options.reference, Interpreter):
        from steps.measure.library.interpreter import library_versions

        pin["reference"] = library_versions(options.reference.python)
    if isinstance(options.data, HubAddress):
        from steps.sources.fetch.hub_data import pin_data

        pin |= pin_data(options.data, context, "data")
    return pin or None


@step(
    tools=[
        "jinja2",
        "ml-dtypes",
        "numpy",
        "onnx",
        "onnx-ir",
        "onnxruntime",
        "onnxruntime-extensions",
        "onnxruntime-gpu",
        "paddlepaddle",
        "protobuf",
        "safetensors",
        "threadpoolctl",
        "tokenizers",
    ],
    pin=_pin,
    host_bound=lambda options: options.max_latency_ms is not None,
    exclusive=True,
    preload=["steps.validate.judge"],
)
def validate(model: OnnxModel, options: ValidateOptions, context: Context) -> OnnxModel:
    """Compare the model with a reference, and stop the release unless it answers alike.

    Also checks that its outputs are finite, that it runs on any batch shape, and that a row's answer does
    not depend on its batch. The model is passed on unchanged, and its card names the reference.
    """
    from steps.validate.judge import judge

    validation = judge(model, options, context)
    link(model.folder, context.out)
    passed = OnnxModel(context.out)
    passed.add_validation(validation, context.digest)
    return passed
