"""The options of attach_tokenizer."""

import re
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from engine import InputPath, Options
from steps.model.roles import SpecialRole

PLACES = re.compile(r"\{query\}|\{document\}")


class AttachTokenizerOptions(Options):
    max_length: int | None = Field(None, ge=1, examples=[256])
    """The most tokens in a row, special ones included; longer texts are cut. Default: the model's limit."""
    pairs: bool = Field(False, examples=[True])
    """Take a second input, `text_pair`, as rerankers and question answering need."""
    prompt: str | None = Field(None, examples=["query: "])
    """What the model puts before every text, or before the first of a pair. Default: the source's default."""
    prompt_name: str | None = Field(None, examples=["query"])
    """The same, by its name in the source. For late interaction, `query` or `document`."""
    prompt_by_caller: bool = Field(False, examples=[True])
    """Do not add the source's default prompt: you put it before every text."""
    template: str | None = Field(None, examples=["Query: {query}\nDocument: {document}\nRelevant:"])
    """Words a pair as one text, with all its special tokens. Default: a reranker's chat template, if any."""
    expose_tokens: bool | None = Field(None, examples=[True])
    """Append the token tensors to the outputs. Default: on for tasks that are read token by token."""
    offsets: bool = Field(False, examples=[True])
    """Append `offsets`: each token's start and end in the caller's text, in code points."""
    stride: int | None = Field(None, ge=0, examples=[128])
    """Make a long text into windows that overlap by this many tokens, and append `text_index`."""
    expose_truncated: bool = Field(False, examples=[True])
    """Append `truncated`, which is true for each text that was cut."""
    tokenizer: InputPath | None = Field(None, examples=["tokenizer/"])
    """A folder of tokenizer files, or one vocabulary file, to use in place of the model's own."""
    special_tokens: dict[SpecialRole, Annotated[str, Field(min_length=1)]] = Field(
        {}, examples=[{"cls_token": "<s>"}]
    )
    """Special tokens that override those in the tokenizer's files, as in `{cls_token: "<s>"}`."""

    @model_validator(mode="after")
    def _has_one_prompt(self) -> Self:
        if (self.prompt is not None) + (self.prompt_name is not None) + self.prompt_by_caller > 1:
            raise ValueError("`prompt`, `prompt_name` and `prompt_by_caller` rule each other out. Keep one")
        return self

    @field_validator("template")
    @classmethod
    def _has_both_texts(cls, template: str | None) -> str | None:
        if template is not None and PLACES.findall(template) != ["{query}", "{document}"]:
            raise ValueError("it must hold {query} and then {document}, once each")
        return template

    @field_validator("special_tokens", mode="before")
    @classmethod
    def _spell_out_roles(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        roles = {f"{str(role).removesuffix('_token')}_token": token for role, token in value.items()}
        if len(roles) < len(value):
            raise ValueError("a special token is named twice, with and without _token. Keep one")
        for role, token in roles.items():
            if isinstance(token, list):
                raise ValueError(f'put the {role} in quotes, as in "[CLS]": YAML reads brackets as a list')
        return dict(sorted(roles.items()))
