"""The `package` step."""

import re
from typing import TYPE_CHECKING, Literal

from pydantic import Field, field_validator

from engine import Context, Options, step
from steps.artifacts import OnnxModel, Package
from steps.layouts import LAYOUT_NAMES

if TYPE_CHECKING:
    LayoutName = str
else:
    LayoutName = Literal[LAYOUT_NAMES]


class PackageOptions(Options):
    layout: LayoutName = Field(examples=["huggingface"])
    """Whose folder to write."""
    name: str | None = Field(None, examples=["search"])
    """What Triton or OpenSearch calls the model. By default `model`."""
    url: str | None = Field(None, examples=["https://example.org/model.zip"])
    """Where OpenSearch will fetch the zip. By default, from the file /usr/share/opensearch/model.zip."""

    @field_validator("name")
    @classmethod
    def _names_a_folder(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", name):
            raise ValueError("use up to 128 letters, digits, dots, hyphens and underscores, as in search-v2")
        return name

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"(https?://[^\s@/?]+|file://)/[^\s?]+", url):
            raise ValueError(
                "give an http, https or file address with no user or query: it goes into the release"
            )
        return url


@step(
    tools=[
        "jinja2",
        "numpy",
        "onnx",
        "onnx-ir",
        "onnxruntime",
        "onnxruntime-extensions",
        "protobuf",
        "safetensors",
        "tokenizers",
    ],
    preload=["steps.package.run"],
)
def package(model: OnnxModel, options: PackageOptions, context: Context) -> Package:
    """Write the model as the folder that a library or a server loads. Put it after `validate`.

    The folder is then read as that consumer reads it, and must answer as the model does.
    """
    from steps.package.run import run

    return run(model, options.layout, options.model_dump(exclude={"layout"}, exclude_none=True), context)
