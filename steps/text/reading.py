"""Puts a folder's tokenizer files together."""

from collections.abc import Mapping
from pathlib import Path

from engine import StepError
from steps.text import classes, forms
from steps.text.files import CONFIG_FILE, SENTENCEPIECE_FILES, VOCABULARY_FILES
from steps.text.sentencepiece_forms import from_sentencepiece, with_class
from steps.text.settings import read_settings
from steps.text.source import SourceTokenizer, vocabulary
from steps.text.special_tokens import (
    amend_spec,
    check_overrides,
    complete_spec,
    known_ids,
    overrides,
    widen_unnamed_mask,
)
from steps.text.tokenizer_json import from_tokenizer_json, saved_trimming
from steps.text.vocabularies import refuse_shared_ids

# The first file that is there decides.
_FORMS = {
    "tokenizer.json": from_tokenizer_json,
    **dict.fromkeys(SENTENCEPIECE_FILES, from_sentencepiece),
    "vocab.txt": forms.from_vocab_lines,
    "vocab.json": forms.from_vocab_json,
}


def read_tokenizer(folder: Path, special_tokens: Mapping[str, str]) -> SourceTokenizer:
    name = next((name for name in _FORMS if (folder / name).is_file()), None)
    if name is None:
        raise StepError(
            "the model has no tokenizer files",
            hint=f"Set `tokenizer` to a folder that holds one of: {', '.join(VOCABULARY_FILES)}.",
        )
    overridden = overrides(special_tokens)
    settings = read_settings(folder).model_copy(update=overridden)
    notes: list[str] = []
    if name in SENTENCEPIECE_FILES:
        settings = with_class(folder / name, settings, notes)
    spec = _FORMS[name](folder / name, settings, notes)
    check_overrides(special_tokens, spec, settings)
    widen_unnamed_mask(spec, settings)
    if settings.kind in classes.DEFAULT_TOKENS:
        ids = known_ids(spec, settings)
        settings = classes.with_default_tokens(settings, ids)
        saved = spec["post_processor"]
        spec["post_processor"] = classes.template(settings, ids, saved, is_json=name == "tokenizer.json")
    if name == "tokenizer.json" or settings.kind in classes.DEFAULT_TOKENS:
        roles = amend_spec(spec, settings, overridden)
    else:
        roles = complete_spec(spec, settings, notes)
    if spec["model"]["type"] == "WordPiece":
        added_ids = {token["content"]: token["id"] for token in spec["added_tokens"]}
        refuse_shared_ids(vocabulary(spec), added_ids, folder / "vocab.txt")
        if settings.is_paddlenlp:
            spec = forms.split_at_symbols(forms.without_unassigned(spec) if name == "vocab.txt" else spec)
    spaces_start = settings.is_paddlenlp and spec["piece_normalizer"] == {"type": "PrefixSpace"}
    if spaces_start:
        spec["piece_normalizer"] = None
    is_uncased = name == "vocab.txt" if settings.do_lower_case is None else settings.do_lower_case
    if settings.is_paddlenlp and spec["normalizer"] and is_uncased:
        # It lower-cases all but the tokens that it finds, and then looks for them again.
        for token in spec["added_tokens"]:
            token["normalized"] |= token["content"].islower()
    sentence = settings.sentence
    if sentence and sentence.do_lower_case:
        if sentence.strips:  # Those versions lower-case the text alone, so such a token is never found.
            for token in forms.tokens_with_capitals(spec):
                token["normalized"] = False
        elif not settings.backend:
            forms.refuse_unreachable_capitals(spec)
        spec = forms.lower_cased(spec)
    length = settings.origin.model_max_length or settings.model_max_length
    if sentence and sentence.transformer_task == "sequence-classification":
        length = sentence.length or length
    added = {token["id"] for token in spec["added_tokens"]}
    recuts = {index: parts for index, parts in spec.pop("recuts", {}).items() if index not in added}
    side = settings.truncation_side or (spec["truncation"] or {}).get("direction", "right").lower()
    trims = keeps_first_space = False
    if spec["model"].get("byte_level"):
        trims, keeps_first_space = settings.trimming(
            saved_trimming(folder / name) if name == "tokenizer.json" else None
        )
    return SourceTokenizer(
        spec=spec | {"padding": None, "truncation": None, "decoder": None},
        recuts=recuts,
        pad_id=roles["pad_token"],
        truncation_side="left" if side == "left" else "right",
        skips_empty_pair=name == "vocab.txt"
        and not (settings.origin.library or (folder / CONFIG_FILE).is_file()),
        first_keeps_more=settings.is_paddlenlp,
        strips=bool(sentence and sentence.strips),
        lowers=bool(sentence and sentence.strips and sentence.do_lower_case),
        spaces_start=spaces_start,
        feeds_types=settings.feeds_types,
        trims_offsets=trims,
        keeps_first_space=keeps_first_space,
        model_max_length=length,
        sentence_max_length=sentence.length if sentence else None,
        may_be_cut=name == "vocab.txt" or bool(recuts),
        class_name=settings.tokenizer_class,
        lost_class=settings.lost_class,
        notes=notes,
    )
