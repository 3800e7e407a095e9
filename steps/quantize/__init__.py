"""The `quantize` step."""

from engine import Context, Json, PinContext, step
from steps.artifacts import OnnxModel
from steps.files.data_file import HubFile
from steps.quantize.options import QuantizeOptions


def _pin(options: QuantizeOptions, context: PinContext) -> Json | None:
    if not isinstance(options.calibration, HubFile):
        return None
    from steps.sources.fetch.hub_data import pin_data

    return pin_data(options.calibration, context, "calibration")


@step(
    tools=[
        "numpy",
        "onnx",
        "onnx-ir",
        "onnxruntime",
        "onnxruntime-extensions",
        "protobuf",
        "safetensors",
        "threadpoolctl",
        "tokenizers",
    ],
    pin=_pin,
    preload=["steps.quantize.run"],
    writes_once=True,
)
def quantize(model: OnnxModel, options: QuantizeOptions, context: Context) -> OnnxModel:
    """Store the weights in fewer bits, and compute with them so: a smaller and faster model."""
    from steps.quantize.run import run

    return run(model, options, context)
