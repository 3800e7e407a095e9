"""Reads the small JSON files that go with a vocabulary."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from engine import Json
from steps.files.text_files import read_json, typed
from steps.text.files import SENTENCE_FILE
from steps.text.vocabularies import TokenId

Role = Literal["cls_token", "sep_token", "pad_token", "unk_token", "mask_token", "bos_token", "eos_token"]
# transformers writes 1e30 for "no limit".
_NO_LIMIT = 10**9


class Token(BaseModel):
    """A token that is matched in the text before the text is split into words."""

    content: str = Field(min_length=1)
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    normalized: bool = False
    special: bool = True


def _from_string(value: Any) -> Any:
    return {"content": value} if isinstance(value, str) else value


def _limit(value: Any) -> Any:
    number = float(value) if isinstance(value, str) else value
    return None if isinstance(number, int | float) and number >= _NO_LIMIT else number


_Token = Annotated[Token, BeforeValidator(_from_string)]
_Length = Annotated[int | None, BeforeValidator(_limit)]


class Settings(BaseModel):
    """The keys of those files that bear on token ids. None where no file says."""

    tokenizer_class: str | None = None
    do_lower_case: bool | None = None
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool | None = None
    do_basic_tokenize: bool = True
    never_split: list[str] | None = None
    add_prefix_space: bool | None = None
    split_special_tokens: bool = False
    truncation_side: Literal["left", "right"] | None = None
    model_max_length: _Length = Field(None, validation_alias=AliasChoices("model_max_length", "max_len"))
    cls_token: _Token | None = None
    sep_token: _Token | None = None
    pad_token: _Token | None = None
    unk_token: _Token | None = None
    mask_token: _Token | None = None
    bos_token: _Token | None = None
    eos_token: _Token | None = None
    additional_special_tokens: list[_Token] | None = None
    added_tokens_decoder: dict[TokenId, Token] = {}
    added_tokens: dict[str, int] = {}
    max_seq_length: int | None = None
    lower_case_first: bool = False
    """sentence-transformers lower-cases the text before the tokenizer sees it."""

    @property
    def kind(self) -> str | None:
        """The tokenizer's class without its suffix, as in "Bert". None if the class tells nothing."""
        name = (self.tokenizer_class or "").removesuffix("Fast").removesuffix("Tokenizer")
        return None if name in ("", "PreTrained", "Auto", "TokenizersBackend") else name

    @property
    def added_ids(self) -> dict[str, int]:
        return self.added_tokens | {
            token.content: index for index, token in self.added_tokens_decoder.items()
        }

    @property
    def named(self) -> dict[str, Token]:
        return {role: token for role in get_args(Role) if (token := getattr(self, role))}


class _SentenceSettings(BaseModel):
    max_seq_length: _Length = None
    do_lower_case: bool | None = None


def read_settings(folder: Path) -> Settings:
    def read(name: str) -> Json:
        return read_json(folder / name) if (folder / name).is_file() else {}

    merged: Json = {}
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        typed(Settings, values := read(name), name)  # On its own first, so that an error names the file.
        merged |= values
    sentence = typed(_SentenceSettings, read(SENTENCE_FILE), SENTENCE_FILE)
    return Settings.model_validate(
        merged
        | {
            "added_tokens": typed(dict[str, TokenId], read("added_tokens.json"), "added_tokens.json"),
            "max_seq_length": sentence.max_seq_length,
            "lower_case_first": bool(sentence.do_lower_case),
        }
    )
