"""Applies what `attach_tokenizer` settled to the source's tokenizer."""

from dataclasses import replace

from engine import Json, StepError
from steps.artifacts import Side, TextInput
from steps.text.source import SourceTokenizer, worded

_UNCUT = 2**31


def set_up(source: SourceTokenizer, text: TextInput) -> SourceTokenizer:
    if text.template:
        return _with_wording(source, text.template)
    if text.prompt:
        source = replace(source, prompt=text.prompt, is_paired=text.pairs)
    return _for_side(source, text.side) if text.side else source


def _with_template(source: SourceTokenizer, single: list[Json]) -> SourceTokenizer:
    return replace(
        source, spec=source.spec | {"post_processor": source.spec["post_processor"] | {"single": single}}
    )


def _with_wording(source: SourceTokenizer, wording: list[str]) -> SourceTokenizer:
    """The wording holds all special tokens. Its last tokens are those that two rows end alike in."""
    if source.truncation_side == "left":
        raise StepError(
            "truncation_side is left, which would cut off a template's start",
            hint="Set it to right in tokenizer_config.json.",
        )
    bare = replace(_with_template(source, [{"seq": "A"}]), strips=False)
    first, second = (
        bare.encode([worded(wording, (text,) * (len(wording) - 1))], max_length=_UNCUT).ids[0].tolist()
        for text in ("0", "1 2 3 4")
    )
    shared = [*(a == b for a, b in zip(first[::-1], second[::-1], strict=False)), False].index(False)
    return replace(bare, wording=wording, ending=first[len(first) - shared :])


def _for_side(source: SourceTokenizer, side: Side) -> SourceTokenizer:
    for token in filter(None, (side.marker, side.filler)):
        if token not in source.ids:
            raise StepError(
                f"each {side.name} is to get the token {token!r}, which the tokenizer lacks",
                hint="Use the tokenizer that was saved with the model.",
            )
    if side.marker:
        opening, *rest = source.template(pairs=False)
        if not opening.get("ids"):
            raise StepError(
                f"{side.marker!r} goes after a row's first token, but this tokenizer adds none there",
                hint="Leave attach_tokenizer out and tokenize in the application.",
            )
        ids = [opening["ids"][0], source.ids[side.marker], *opening["ids"][1:]]
        source = _with_template(source, [{"type_id": opening["type_id"], "ids": ids}, *rest])
    skipped = {source.ids.get(token, source.ids.get(side.unknown, -1)) for token in side.skipped}
    return replace(
        source,
        pools_prompt=True,
        filler=source.ids[side.filler] if side.filler else None,
        filler_is_seen=side.filler_is_seen,
        skipped=sorted(skipped - {-1}),
    )
