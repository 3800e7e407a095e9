"""The option that names an earlier release."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from engine import InputPath, Options


class Baseline(Options):
    path: InputPath = Field(examples=["releases/1.0"])
    """A folder that `engine run` wrote."""
    model: str | None = Field(None, examples=["fast"])
    """Which of its models, by the file's stem. By default the one with this model's task and prompt."""
    query_model: str | None = Field(None, examples=["query"])
    """For retrieval, its model for queries, where their prompt does not tell."""
    document_model: str | None = Field(None, examples=["passage"])
    """The same for documents."""
    same_index: bool = Field(True, examples=[False])
    """For retrieval, also search the baseline's documents with the new queries. Off if you index anew."""
    max_drop: float | None = Field(None, ge=0, le=1, examples=[0.0])
    """How far `metric` may fall below the baseline's. By default as far as below the source's."""
    min_agreement: float | None = Field(None, ge=0, le=1, examples=[0.95])
    """The least agreement with the baseline. With labels, it is a gate only if it is set."""
    min_cosine: float | None = Field(None, ge=-1, le=1, examples=[0.95])
    """The lowest cosine with the baseline's vectors. With labels, it is a gate only if it is set."""
    trust_library: bool = Field(False, examples=[True])
    """Run a compiled baseline's native code even if this installation did not build it."""

    @field_validator("path")
    @classmethod
    def _is_a_release(cls, path: Path) -> Path:
        if not (path / "manifest.json").is_file():
            raise ValueError(f"{path.name} is not a release. Name a folder that `engine run` wrote")
        return path


def _path_alone(value: Any) -> Any:
    return value if isinstance(value, dict | Baseline) else {"path": value}


BaselineOption = Annotated[Baseline, BeforeValidator(_path_alone, json_schema_input_type=str | Baseline)]
