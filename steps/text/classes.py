"""What transformers' classes for T5, ALBERT, DeBERTa and the decoders make of their files.

Versions 4 and 5 differ. Each folder is read as by the version that saved it, which the key `backend` shows.
"""

from collections.abc import Mapping

from engine import Json, StepError
from steps.text.components import SPACE_TO_WORD_START, WORD_START_SPLIT, metaspace, replace, sequence, stages
from steps.text.sentencepiece import WORD_START
from steps.text.settings import Settings, Token

_END_OF_TEXT = "<|endoftext|>"
_BRACKETED = {"cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "[MASK]"}
DEFAULT_TOKENS = {
    "Albert": _BRACKETED | {"unk_token": "<unk>", "pad_token": "<pad>"},
    "DebertaV2": _BRACKETED | {"unk_token": "[UNK]", "pad_token": "[PAD]"},
    "GPT2": dict.fromkeys(("bos_token", "eos_token", "unk_token"), _END_OF_TEXT),
    "Gemma": {"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>"},
    "Llama": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
    "Qwen2": dict.fromkeys(("eos_token", "unk_token", "pad_token"), _END_OF_TEXT),
    "T5": {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"},
}
DEBERTA_SPACES = r"\s{2,}|[\n\r\t]"
_STRIP_RIGHT = {"type": "Strip", "strip_left": False, "strip_right": True}


def with_default_tokens(settings: Settings, ids: Mapping[str, int]) -> Settings:
    """A role that a file sets to null stays empty."""
    defaults = DEFAULT_TOKENS.get(settings.kind or "", {})
    lacking = defaults.keys() - settings.model_fields_set
    return settings.model_copy(
        update={role: Token(content=defaults[role]) for role in sorted(lacking) if defaults[role] in ids}
    )


def template(settings: Settings, ids: Mapping[str, int], saved: Json | None, *, is_json: bool) -> Json | None:
    """The post-processor that takes the place of the `saved` one."""

    def token(role: str) -> list[Json]:
        name = settings.named[role].content if role in settings.named else ""
        if name not in ids:
            raise StepError(
                f"{settings.tokenizer_class} adds its {role} to each text, but the vocabulary has none",
                hint=f'Name it with attach_tokenizer\'s `special_tokens: {{{role}: "..."}}`.',
            )
        return [{"ids": [ids[name]]}]

    kind, version_5 = settings.kind, bool(settings.backend)
    first: list[Json] = []
    if kind in ("Llama", "Gemma") and not (version_5 and is_json):
        adds_first = not version_5 if settings.add_bos_token is None else settings.add_bos_token
        first = token("bos_token") if adds_first else []
        again, last = first, token("eos_token") if settings.add_eos_token else []
    elif kind == "T5" and (version_5 or not is_json):
        again, last = [], token("eos_token")
    elif kind in ("Albert", "DebertaV2") and (version_5 or not is_json):
        first, again, last = token("cls_token"), [], token("sep_token")
    else:
        return saved
    single = [*first, {"seq": "A"}, *last]
    second = [part | {"type_id": int(kind != "T5")} for part in (*again, {"seq": "B"}, *last)]
    return {"type": "TemplateProcessing", "single": single, "pair": single + second}


def rebuilt(spec: Json, settings: Settings) -> Json:
    """The parts of tokenizer.json that its class makes anew from the settings."""
    kind, model = settings.kind, spec["model"]
    # Version 4 goes back to the SentencePiece file if add_prefix_space is stated.
    remakes = settings.backend or (kind in ("Llama", "T5") and settings.add_prefix_space is not None)
    if remakes and kind in _STAGES and (model["type"] == "Unigram" or model.get("byte_fallback")):
        charsmap = [stage for stage in stages(spec["normalizer"]) if stage["type"] == "Precompiled"]
        return before_model(settings, charsmap[:1])
    return {}


def before_model(settings: Settings, charsmap: list[Json]) -> Json:
    """What happens to a text before the model splits it. `charsmap` is SentencePiece's table, if any."""
    assert settings.kind
    normalizers, spaces = _STAGES[settings.kind](settings, charsmap)
    split = None if settings.kind in ("Llama", "Gemma") else WORD_START_SPLIT
    return {"normalizer": sequence(normalizers), "piece_normalizer": spaces, "pre_tokenizer": split}


def usual_stages(charsmap: list[Json]) -> list[Json]:
    """Those of version 4, which takes only spaces for spaces, unless the table makes others so."""
    return [*charsmap, _STRIP_RIGHT, replace(" {2,}", WORD_START)]


_Stages = tuple[list[Json], Json | None]


def _t5(settings: Settings, charsmap: list[Json]) -> _Stages:
    if settings.backend:
        return charsmap, metaspace("always", "any_unicode")
    return usual_stages(charsmap), metaspace(_prepending(settings))


def _albert(settings: Settings, charsmap: list[Json]) -> _Stages:
    found: list[Json] = [
        {"type": "Replace", "pattern": {"String": old}, "content": '"'} for old in ("``", "''")
    ]
    found += [] if settings.keep_accents else [{"type": "NFKD"}, {"type": "StripAccents"}]
    found += [] if settings.do_lower_case is False else [{"type": "Lowercase"}]
    if settings.backend:
        return found + charsmap, metaspace(
            "never" if settings.add_prefix_space is False else "always", "any_unicode"
        )
    return [*found, *charsmap, replace(" {2,}", " ")], metaspace("always")


def _deberta(settings: Settings, charsmap: list[Json]) -> _Stages:
    if settings.split_by_punct:
        raise StepError(
            'tokenizer_config.json sets "split_by_punct", which the `tokenizers` library cannot follow',
            hint="Leave attach_tokenizer out and tokenize in the application.",
        )
    lower: list[Json] = [{"type": "Lowercase"}] if settings.do_lower_case else []
    if not settings.backend:
        return [*lower, _STRIP_RIGHT | {"strip_left": True}, *charsmap, replace(" {2,}", " ")], metaspace(
            "always"
        )
    spaces = metaspace("first" if settings.add_prefix_space is False else "always")
    if charsmap:
        return [*lower, *charsmap, _STRIP_RIGHT, replace(" {2,}", " ")], spaces
    return [*lower, replace(DEBERTA_SPACES, " "), {"type": "NFC"}, _STRIP_RIGHT], spaces


def _llama(settings: Settings, charsmap: list[Json]) -> _Stages:
    prepend = _prepending(settings)
    if settings.backend or settings.legacy is False:
        return [], metaspace(prepend)
    return [*[{"type": "Prepend", "prepend": WORD_START}] * (prepend == "always"), SPACE_TO_WORD_START], None


def _gemma(settings: Settings, charsmap: list[Json]) -> _Stages:
    return [SPACE_TO_WORD_START], None


def _prepending(settings: Settings) -> str:
    """Which stretches between added tokens get a ▁ in front."""
    if settings.add_prefix_space is False:
        return "never"
    legacy = not settings.backend if settings.legacy is None else settings.legacy
    return "always" if legacy else "first"


_STAGES = {"Albert": _albert, "DebertaV2": _deberta, "Gemma": _gemma, "Llama": _llama, "T5": _t5}
