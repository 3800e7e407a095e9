"""Reads the small JSON files that go with a vocabulary."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from engine import Json
from steps.files.text_files import read_json, typed
from steps.model.roles import SpecialRole
from steps.text import keys
from steps.text.files import CONFIG_FILE, ORIGIN_FILE, SENTENCE_FILE, Origin, StatedLength
from steps.text.sentence import SentenceSettings
from steps.text.vocabularies import TokenId

# Classes that transformers lacks.
_PADDLENLP_KINDS = ("Ernie", "ErnieGram", "ErnieM", "RobertaBPE", "RobertaChinese", "TinyBert")
# transformers' classes whose mask takes in the space before it, as a word does.
_ROBERTA_KINDS = ("Bart", "Camembert", "Longformer", "MPNet", "Roberta", "XLMRoberta")
_TRIMMING_KINDS = ("Bart", "Longformer", "Roberta", "RobertaBPE")
_UNTYPED_KINDS = ("DistilBert", "GPT2", "Gemma", "Llama", "Qwen2", "T5", *_ROBERTA_KINDS)
_MOST_EXTRA_IDS = 100_000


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


_Token = Annotated[Token, BeforeValidator(_from_string)]


class Settings(StatedLength):
    """The keys of those files that bear on token ids. None where no file says."""

    tokenizer_class: str | None = Field(None, validation_alias=AliasChoices("tokenizer_class", "init_class"))
    init_class: str | None = None
    """Only PaddleNLP's first versions wrote it."""
    backend: str | None = None
    """Only transformers 5 writes it."""
    do_lower_case: bool | None = None
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool | None = None
    do_basic_tokenize: bool = True
    never_split: list[str] | None = None
    add_prefix_space: bool | None = None
    trim_offsets: bool | None = None
    add_bos_token: bool | None = None
    add_eos_token: bool | None = None
    legacy: bool | None = None
    keep_accents: bool | None = None
    split_by_punct: bool | None = None
    extra_ids: int = Field(100, ge=0, le=_MOST_EXTRA_IDS)
    truncation_side: Literal["left", "right"] | None = None
    model_input_names: list[str] | None = None
    cls_token: _Token | None = None
    sep_token: _Token | None = None
    pad_token: _Token | None = None
    unk_token: _Token | None = None
    mask_token: _Token | None = None
    bos_token: _Token | None = None
    eos_token: _Token | None = None
    additional_special_tokens: list[_Token] | None = None
    extra_special_tokens: list[_Token] | dict[str, _Token] | None = None
    model_specific_special_tokens: dict[str, _Token] | None = None
    added_tokens_decoder: dict[TokenId, Token] = {}
    added_tokens: dict[str, int] = {}
    sentence: SentenceSettings | None = None
    origin: Origin = Origin()

    @property
    def kind(self) -> str | None:
        """The tokenizer's class without its suffix, as in "Bert". None if the class tells nothing."""
        name = (self.tokenizer_class or "").removesuffix("Fast").removesuffix("Tokenizer")
        return None if name in ("", "PreTrained", "Auto", "TokenizersBackend") else name

    @property
    def lost_class(self) -> bool:
        """transformers 5 always writes it."""
        return bool(self.backend) and not self.tokenizer_class

    @property
    def is_paddlenlp(self) -> bool:
        return self.origin.library == "paddlenlp" or bool(self.init_class) or self.kind in _PADDLENLP_KINDS

    @property
    def is_generic_of_version_5(self) -> bool:
        named = self.tokenizer_class
        return named == "TokenizersBackend" or bool(named and self.backend and not self.kind)

    @property
    def feeds_types(self) -> bool:
        """Whether the model is given the template's type ids. Without them, it takes every type as 0."""
        if self.model_input_names is not None:
            return "token_type_ids" in self.model_input_names
        if self.is_paddlenlp:
            return self.kind != "DistilBert"
        lost_them = self.is_generic_of_version_5 or (self.backend and self.kind == "Albert")
        return not lost_them and self.kind not in _UNTYPED_KINDS

    def trimming(self, saved: Json | None) -> tuple[bool, bool]:
        """Whether offsets are trimmed, and a first space kept. RoBERTa's classes overrule the `saved`."""
        is_robertas = saved is None or saved.get("type") == "RobertaProcessing"
        if self.kind in _TRIMMING_KINDS or (not self.tokenizer_class and is_robertas):
            return self.trim_offsets is not False, bool(self.add_prefix_space)
        return bool(saved and saved.get("trim_offsets")), bool(saved and saved.get("add_prefix_space"))

    def mask_takes_space(self, name: str) -> bool:
        """For a mask token that no file describes. transformers 5 dropped this for RoBERTa and XLM-R."""
        if self.backend and self.kind not in ("Camembert", "MPNet"):
            return False
        return self.kind in (*_ROBERTA_KINDS, "RobertaBPE") or (not self.tokenizer_class and name == "<mask>")

    @property
    def added_ids(self) -> dict[str, int]:
        return self.added_tokens | {
            token.content: index for index, token in self.added_tokens_decoder.items()
        }

    @property
    def extras(self) -> list[Token]:
        """The special tokens that have none of the usual roles."""
        groups = (
            self.additional_special_tokens,
            self.extra_special_tokens,
            self.model_specific_special_tokens,
        )
        return [
            token
            for group in groups
            for token in (group.values() if isinstance(group, dict) else group or ())
        ]

    @property
    def named(self) -> dict[str, Token]:
        return {role: token for role in get_args(SpecialRole) if (token := getattr(self, role))}


def read_settings(folder: Path) -> Settings:
    def read(name: str) -> Json:
        return read_json(folder / name) if (folder / name).is_file() else {}

    config, names = read(CONFIG_FILE), read("special_tokens_map.json")
    for name, values in ((CONFIG_FILE, config), ("special_tokens_map.json", names)):
        typed(Settings, values, name)  # On its own first, so that an error names the file.
    keys.refuse(config, keys.REFUSED, CONFIG_FILE)
    # transformers reads the map only for a config in the old form.
    merged = names | config if "added_tokens_decoder" in config else config | names
    sentence = None
    if (folder / SENTENCE_FILE).is_file():
        sentence = typed(SentenceSettings, read(SENTENCE_FILE), SENTENCE_FILE)
        typed(Settings, sentence.processor_kwargs or {}, SENTENCE_FILE)
        keys.refuse(read(SENTENCE_FILE), keys.SENTENCE_REFUSED, SENTENCE_FILE)
        keys.refuse(sentence.processor_kwargs or {}, keys.REFUSED, SENTENCE_FILE)
        merged |= sentence.processor_kwargs or {}
    settings = Settings.model_validate(merged)
    if settings.backend:  # transformers 5 takes any such key for a role.
        roles = [
            value
            for key, value in merged.items()
            if key.endswith("_token") and key not in get_args(SpecialRole)
        ]
        own = [Token(content=name) for name in roles if name and isinstance(name, str)]
        settings.additional_special_tokens = [*(settings.additional_special_tokens or ()), *own]
    settings.added_tokens = typed(dict[str, TokenId], read("added_tokens.json"), "added_tokens.json")
    settings.sentence, settings.origin = sentence, typed(Origin, read(ORIGIN_FILE), ORIGIN_FILE)
    return settings
