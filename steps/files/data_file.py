"""The option that names a user's data file and says how to read it. `steps.samples` reads it."""

from pathlib import Path, PurePath
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from engine import InputPath, Options
from steps.files.hub_address import HubAddress, is_on_hub

# Each format, and the options that mean nothing for it.
_NOT_FOR = {
    ".txt": ["text", "text_pair", "label", "header"],
    ".csv": [],
    ".tsv": [],
    ".jsonl": ["header"],
    ".parquet": ["header", "encoding"],
    ".conll": ["text_pair", "header"],
    ".json": ["text", "text_pair", "label", "header"],
    ".npz": ["text", "text_pair", "header", "encoding"],
}

Column = Annotated[StrictInt, Field(ge=0)] | str


class _Table(Options):
    """How a file is read, wherever it is."""

    path: Path | str
    text: Column | None = Field(None, examples=["review"])
    """The column of texts, by name or by position from 0. By default, the one that its name or its values
    single out."""
    text_pair: Column | None = Field(None, examples=[1])
    """The column of second texts, for a model that takes pairs."""
    label: Column | Annotated[list[Column], Field(min_length=1)] | None = Field(None, examples=["stars"])
    """The column of labels, a list with a column for each class, or the array of labels in an .npz file."""
    header: bool | None = Field(None, examples=[True])
    """Whether a .csv or .tsv file has a row of column names. Needed only where that is in doubt."""
    encoding: str | None = Field(None, examples=["cp1252"])
    """The code page of a file that is not UTF-8 or UTF-16, such as `cp1252` or `gbk`."""

    @property
    def columns(self) -> list[tuple[str, int | str]]:
        """Those that are stated, each with its use."""
        labels = self.label if isinstance(self.label, list) else [self.label]
        uses = [("text", self.text), ("text_pair", self.text_pair), *(("label", each) for each in labels)]
        return [(use, column) for use, column in uses if column is not None]

    @property
    def suffix(self) -> str:
        return PurePath(self.path).suffix.lower()

    @field_validator("path")
    @classmethod
    def _is_a_data_file(cls, path: Path | str) -> Path | str:
        if (isinstance(path, Path) and path.is_dir()) or PurePath(path).suffix.lower() not in _NOT_FOR:
            name = PurePath(path).name
            raise ValueError(f"{name} is not a data file. Give a file that ends in {', '.join(_NOT_FOR)}")
        return path

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f'"{encoding}" is not an encoding. Try cp1252, gbk or shift_jis') from None
        return encoding

    @model_validator(mode="after")
    def _suits_the_format(self) -> Self:
        for name in _NOT_FOR[self.suffix]:
            if getattr(self, name) is not None:
                raise ValueError(f"{name} does not apply to a {self.suffix} file. Remove it")
        return self


class HubFile(HubAddress, _Table):
    path: str = Field(examples=["hf:datasets/stanfordnlp/sst2/data/validation-00000-of-00001.parquet"])
    """A file of a data set on the hub, as `hf:datasets/owner/name/file`. The lock pins its commit."""


class DataFile(_Table):
    path: InputPath = Field(examples=["data/dev.csv"])
    """A .txt file with a text on each line, a .csv, .tsv, .jsonl or .parquet table, a .conll file, SQuAD's
    .json, or an .npz file with an array for each input of the model."""
    _origin: HubFile | None = PrivateAttr(None)
    _typed_path: str | None = PrivateAttr(None)

    @classmethod
    def copy_of(cls, origin: HubFile, path: Path) -> Self:
        file = cls(**origin.model_dump(exclude={"path", "revision"}), path=path)
        file._origin = origin
        return file

    @property
    def stated(self) -> dict[str, Any]:
        """As the recipe has it."""
        stated = {key: value for key, value in vars(self._origin or self).items() if value is not None}
        return stated | {"path": self._typed_path or stated["path"]}


def local_or_on_hub(value: Any, info: ValidationInfo) -> DataFile | HubFile:
    """Told apart here, so that an error speaks of only one of them."""
    if isinstance(value, DataFile | HubFile):
        return value
    stated = value if isinstance(value, dict) else {"path": value}
    if is_on_hub(stated.get("path")):
        return HubFile.model_validate(stated, context=info.context)
    file = DataFile.model_validate(stated, context=info.context)
    file._typed_path = str(stated["path"])
    return file


DataOption = Annotated[
    DataFile | HubFile, BeforeValidator(local_or_on_hub, json_schema_input_type=str | DataFile | HubFile)
]
"""A data file, which a recipe may give as its path alone."""
