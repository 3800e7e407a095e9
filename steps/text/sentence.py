"""What sentence-transformers does to texts, as sentence_bert_config.json says."""

from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from engine import Json

# transformers writes 1e30 for "no limit".
_NO_LIMIT = 10**9


def _limit(value: Any) -> Any:
    number = float(value) if isinstance(value, str) else value
    return None if isinstance(number, int | float) and number >= _NO_LIMIT else number


Length = Annotated[int | None, BeforeValidator(_limit)]


class _Call(BaseModel):
    max_length: Length = None


class _Calls(BaseModel):
    text: _Call | None = None
    common: _Call | None = None


class SentenceSettings(BaseModel):
    max_seq_length: Length = None
    do_lower_case: bool | None = None
    """It lower-cases the text before the tokenizer sees it."""
    transformer_task: str = "feature-extraction"
    modality_config: Json | None = None
    processing_kwargs: _Calls | None = None
    processor_kwargs: Json | None = Field(
        None, validation_alias=AliasChoices("tokenizer_args", "processor_kwargs")
    )
    """These overrule tokenizer_config.json."""

    @property
    def strips(self) -> bool:
        """Version 5.4 stopped stripping texts, and began to write modality_config."""
        return self.modality_config is None

    @property
    def length(self) -> int | None:
        """What overrules the tokenizer's model_max_length."""
        calls = self.processing_kwargs or _Calls()
        stated = [call.max_length for call in (calls.common, calls.text) if call]
        if self.strips or "model_max_length" not in (self.processor_kwargs or {}):
            stated.append(self.max_seq_length)
        return next(filter(None, stated), None)
