"""Settles a tokenizer's special and added tokens, and the template that they form."""

from collections.abc import Mapping

from engine import Json, StepError, did_you_mean
from steps.text.settings import Settings, Token
from steps.text.source import vocabulary

_USUAL_NAMES = {
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("[UNK]", "<unk>"),
    "mask_token": ("[MASK]", "<mask>"),
}
_ALIASES = {"cls_token": "bos_token", "sep_token": "eos_token"}


def complete_spec(spec: Json, settings: Settings, notes: list[str]) -> dict[str, int]:
    """Give a spec made from a bare vocabulary its special tokens and template. Returns each role's id."""
    ids = known_ids(spec, settings)
    named = _with_aliases(settings.named)
    wordpiece = spec["model"]["type"] == "WordPiece"
    needed = ["cls_token", "sep_token", "pad_token", *(["unk_token"] if wordpiece else [])]
    guessed = []
    for role in _USUAL_NAMES:
        if role not in named and (name := _usual_name(role, ids, settings, needed=role in needed)):
            named[role] = Token(content=name)
            guessed.append(name)
    if guessed:
        notes.append(f"using the usual special tokens, which the vocabulary holds: {' '.join(guessed)}")
    roles = _add_tokens(spec, settings, named, ids)
    if "unk_token" in named:
        _set_unknown(spec["model"], named["unk_token"], ids)
    cls, sep = {"ids": [roles["cls_token"]]}, {"ids": [roles["sep_token"]]}
    single: list[Json] = [cls, {"seq": "A"}, sep]
    if wordpiece and settings.kind != "MPNet" and named["cls_token"].content != "<s>":
        second: list[Json] = [{"seq": "B", "type_id": 1}, {**sep, "type_id": 1}]
    else:
        second = [sep, {"seq": "B"}, sep]
    spec["post_processor"] = {"type": "TemplateProcessing", "single": single, "pair": single + second}
    return roles


def amend_spec(spec: Json, settings: Settings, overridden: Mapping[str, Token]) -> dict[str, int]:
    """Give tokenizer.json what the other files add and the user overrides. Returns each role's id."""
    ids = known_ids(spec, settings)
    roles = _add_tokens(spec, settings, _with_aliases(settings.named), ids)
    if "pad_token" not in roles:
        stated = (spec["padding"] or {}).get("pad_token")
        roles["pad_token"] = ids[stated] if stated in ids else _stand_in_for_pad(roles, ids, settings)
    templates = spec["post_processor"] = spec["post_processor"] or {
        "type": "TemplateProcessing",
        "single": [{"seq": "A"}],
        "pair": [{"seq": "A"}, {"seq": "B", "type_id": 1}],
    }
    if templates["type"] != "TemplateProcessing":
        raise StepError(f"the post-processor {templates['type']} is not supported", hint="Use a template.")
    for role in overridden.keys() & {"cls_token", "sep_token"}:
        for template in (templates["single"], templates["pair"]):
            parts = [
                part for part in (template[:1] if role == "cls_token" else template[1:]) if "ids" in part
            ]
            if not parts:
                raise StepError(
                    f"the template in tokenizer.json has no place for a {role}",
                    hint="Add a post-processor to the file.",
                    option="special_tokens",
                )
            for part in parts:
                part["ids"] = [roles[role]] * len(part["ids"])
    if "unk_token" in overridden:
        _set_unknown(spec["model"], overridden["unk_token"], ids)
    return roles


def widen_unnamed_mask(spec: Json, settings: Settings) -> None:
    """Where no file names the mask, transformers 4's XLM-R and ALBERT let it take the space before it.

    That moves its offsets. The ids stay, as these drop all white space.
    """
    drops_spaces = (spec["piece_normalizer"] or {}).get("whitespace_match") == "any_unicode"
    if drops_spaces and not (settings.mask_token or settings.added_tokens_decoder or settings.backend):
        tokens = {token["content"]: token for token in spec["added_tokens"]}
        if "<pad>" in tokens and (settings.kind in ("Albert", "XLMRoberta") or not settings.tokenizer_class):
            for name in tokens.keys() & _USUAL_NAMES["mask_token"]:
                tokens[name]["lstrip"] = True


def overrides(special_tokens: Mapping[str, str]) -> dict[str, Token]:
    return _with_aliases({role: Token(content=name) for role, name in special_tokens.items()})


def check_overrides(special_tokens: Mapping[str, str], spec: Json, settings: Settings) -> None:
    ids = known_ids(spec, settings) if special_tokens else {}
    for role, name in special_tokens.items():
        if name not in ids:
            usual = [other for names in _USUAL_NAMES.values() for other in names if other in ids]
            raise StepError(
                f'the {role} "{name}" is not in the vocabulary',
                hint=did_you_mean(name, usual),
                option="special_tokens",
            )


def _stand_in_for_pad(roles: Mapping[str, int], ids: Mapping[str, int], settings: Settings) -> int:
    """Llama and GPT-2 have no pad token. The mask hides padding, so their users take the end token."""
    name = _usual_name("pad_token", ids, settings, needed="eos_token" not in roles)
    return ids[name] if name else roles["eos_token"]


def _set_unknown(model: Json, token: Token, ids: Mapping[str, int]) -> None:
    """Byte-level BPE has a token for every byte, and so no use for one."""
    if model["type"] == "Unigram":
        model["unk_id"] = ids[token.content]
    elif model["type"] == "WordPiece":
        model["unk_token"] = token.content


def _with_aliases(named: Mapping[str, Token]) -> dict[str, Token]:
    return {role: named[alias] for role, alias in _ALIASES.items() if alias in named} | dict(named)


def known_ids(spec: Json, settings: Settings) -> dict[str, int]:
    return (
        vocabulary(spec)
        | settings.added_ids
        | {token["content"]: token["id"] for token in spec["added_tokens"]}
    )


def _usual_name(role: str, ids: Mapping[str, int], settings: Settings, needed: bool = True) -> str:
    """The one usual name for `role` that the vocabulary holds; "" if there is none and none is needed."""
    found = [name for name in _USUAL_NAMES[role] if name in ids]
    if len(found) > 1 and settings.kind:
        # MPNet's vocabulary holds both sets of names, and it uses BERT's for the unknown token alone.
        angled = settings.kind in ("MPNet", "Roberta", "XLMRoberta") and role != "unk_token"
        return found[angled]
    if len(found) == 1 or not needed:
        return found[0] if len(found) == 1 else ""
    holds = "both {} and {}" if found else "neither {} nor {}"
    raise StepError(
        f"no file names the {role}, and the vocabulary holds {holds.format(*_USUAL_NAMES[role])}",
        hint=f'Name it with attach_tokenizer\'s `special_tokens: {{{role}: "..."}}`, '
        "or in special_tokens_map.json.",
    )


def _add_tokens(
    spec: Json, settings: Settings, named: Mapping[str, Token], ids: Mapping[str, int]
) -> dict[str, int]:
    """Add the tokens that the spec lacks. The first description of a token is the one that counts."""
    # PaddleNLP drops the white space around an added token that no file describes.
    sides = dict.fromkeys(
        ("lstrip", "rstrip"), settings.is_paddlenlp and spec["model"]["type"] != "WordPiece"
    )

    def with_sides(token: Token) -> Token:
        return Token(**sides | token.model_dump(exclude_unset=True))

    if settings.is_paddlenlp and spec["model"]["type"] == "Unigram":  # Its BPE classes describe their own.
        named = {role: with_sides(token) for role, token in named.items()}
    if (mask := named.get("mask_token")) and "lstrip" not in mask.model_fields_set:
        lstrip = settings.mask_takes_space(mask.content)
        named = {**named, "mask_token": mask.model_copy(update={"lstrip": lstrip})}
    word_flags = {"normalized": True, "special": False} | sides
    described: dict[str, Token] = {}
    for token in (
        *settings.added_tokens_decoder.values(),
        *named.values(),
        *map(with_sides, settings.extras),
        *(Token(content=word, **word_flags) for word in settings.added_tokens if word),
    ):
        if token.content not in ids:
            raise StepError(
                f'the tokenizer\'s files name the special token "{token.content}", which has no id',
                hint="Check that added_tokens.json is there, and that the files belong together.",
            )
        described.setdefault(token.content, token)
    # transformers lets tokenizer_config.json overrule tokenizer.json on how a token is matched.
    stated = {token.content: token for token in settings.added_tokens_decoder.values()}
    for entry in spec["added_tokens"]:
        if entry["content"] in stated:
            entry |= stated[entry["content"]].model_dump(exclude_unset=True)
    lacking = described.keys() - {token["content"] for token in spec["added_tokens"]}
    for index, content in sorted((ids[content], content) for content in lacking):
        spec["added_tokens"].append({**described[content].model_dump(), "id": index})
    _fill_gaps(spec)
    return {role: ids[token.content] for role, token in named.items()}


def _fill_gaps(spec: Json) -> None:
    """The library numbers added words from the count of tokens on, which a repeated line leaves too low."""
    model = spec["model"]
    if model["type"] != "WordPiece":
        return
    vocab = model["vocab"]
    if new := [token["id"] for token in spec["added_tokens"] if token["content"] not in vocab]:
        # No word holds a space.
        vocab |= {f" {index}": index for index in sorted(set(range(min(new))) - set(vocab.values()))}
