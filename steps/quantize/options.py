"""The options of `quantize`."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from engine import Options
from steps.files.data_file import DataOption


class QuantizeOptions(Options):
    precision: Literal["int8", "int4", "fp16"] = Field("int8", examples=["int4"])
    """`int8` is the fastest on a CPU. `int4` gives a smaller, slower and less accurate model, and `fp16` is
    for GPUs."""
    method: Literal["smooth", "dynamic", "static"] = Field("smooth", examples=["static"])
    """`smooth` evens out activation outliers, and gives a row the same output in any batch. `dynamic` and
    `static` are onnxruntime's own int8 quantizers; `static` writes standard QDQ nodes for other runtimes."""
    calibration: DataOption | None = Field(None, examples=["data/queries.txt"])
    """Inputs like those that the model will see, to measure its activations on. By default: built-in texts,
    or generated tensors for a model with no tokenizer."""
    exclude: list[StrictInt | Annotated[str, Field(min_length=1)]] = Field(
        default_factory=list, examples=[[-1, "*pooler*"]]
    )
    """What stays in fp32: encoder layers by number (0 is the first, -1 the last), and nodes by a pattern
    such as `*pooler*` on their name or their weight's."""
    min_cosine: Annotated[float, Field(gt=0, lt=1)] | None = Field(None, examples=[0.998])
    """Keep the most sensitive weights at a higher precision, as few as bring every calibration row to this
    cosine against fp32."""

    @model_validator(mode="after")
    def _every_option_applies(self) -> Self:
        if self.method != "smooth" and self.precision != "int8":
            raise ValueError(f"method {self.method} gives int8, not {self.precision}. Remove one of the two")
        if self.method == "dynamic" and self.calibration:
            raise ValueError("method dynamic does not calibrate. Remove calibration, or use another method")
        if self.calibration and self.calibration.label is not None:
            raise ValueError("calibration uses no labels. Remove `label`")
        if self.min_cosine and (self.method != "smooth" or self.precision == "fp16"):
            raise ValueError(
                "min_cosine needs method smooth, and int8 or int4. "
                "To check a model without changing it, give min_cosine to validate"
            )
        return self
