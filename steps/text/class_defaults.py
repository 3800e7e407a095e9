"""Finds where a family's class in transformers would put its own defaults in place of tokenizer.json's."""

from engine import Json, StepError
from steps.text.components import stages
from steps.text.settings import Settings
from steps.text.source import SourceTokenizer

_ALGORITHMS = {
    **dict.fromkeys(["bert", "distilbert", "electra", "ernie", "mpnet"], "WordPiece"),
    **dict.fromkeys(["albert", "camembert", "deberta-v2", "t5", "xlm-roberta"], "Unigram"),
    "roberta": "BPE",
}


def check_class_defaults(spec: Json, settings: Settings, notes: list[str]) -> None:
    """Training may have used either, so we keep to the file and say so."""
    if settings.tokenizer_class and not settings.kind:
        return
    found = _unstated(spec["normalizer"] or {}, settings)
    if not settings.tokenizer_class:
        found += _unlike_the_family(spec, is_version_5=bool(settings.backend))
    if not found:
        return
    listed = " and ".join(found)
    if settings.lost_class:
        raise _needs_a_class(listed)
    notes.append(
        f"tokenizer.json is followed for its {listed}; tokenizer_config.json does not say, so the "
        "family's class in transformers would use its own defaults, and give other ids"
    )


def check_algorithm(source: SourceTokenizer, family: str | None) -> None:
    """Version 5 would give the vocabulary to the algorithm of the family's class."""
    own = source.spec["model"]["type"]
    if source.lost_class and (usual := _ALGORITHMS.get(family or "", own)) != own:
        raise _needs_a_class(f"{own} to {usual}")


def _needs_a_class(change: str) -> StepError:
    return StepError(
        f"tokenizer_config.json names no class, so transformers may change tokenizer.json's {change}",
        hint='Set "tokenizer_class" there. "TokenizersBackend" takes tokenizer.json as it is.',
    )


def _unstated(normalizer: Json, settings: Settings) -> list[str]:
    if normalizer.get("type") != "BertNormalizer":
        return []
    lowers = normalizer.get("lowercase")
    differs = {
        "casing": settings.do_lower_case is None and not lowers,
        "accents": settings.strip_accents is None and normalizer.get("strip_accents") not in (None, lowers),
        "Chinese words": settings.tokenize_chinese_chars is None
        and not normalizer.get("handle_chinese_chars"),
    }
    return [name for name, does in differs.items() if does]


def _unlike_the_family(spec: Json, *, is_version_5: bool) -> list[str]:
    """Version 4's classes choose only whether type ids are fed. Version 5's make all but the model anew."""
    normalizer, is_byte_level = spec["normalizer"] or {}, bool(spec["model"].get("byte_level"))
    # RoBERTa's and MPNet's own templates state none.
    types = [part.get("type_id") for part in (spec["post_processor"] or {}).get("pair", ())]
    has_types = any(types)
    if not is_version_5:
        return ["type ids"] if is_byte_level and has_types else []
    is_berts = normalizer.get("type") == "BertNormalizer"
    differs = {
        "normalizer": (is_berts and not normalizer.get("clean_text"))
        or (is_byte_level and bool(normalizer))
        or stages(normalizer)[:1] == [{"type": "Lowercase"}],
        "template": 0 in types and (is_byte_level or (is_berts and not has_types)),
    }
    return [name for name, does in differs.items() if does]
