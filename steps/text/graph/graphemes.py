"""The Precompiled normaliser, as the `tokenizers` library applies it.

SentencePiece takes the longest rule at each place. The library goes by grapheme: one of under six bytes is
replaced whole by the shortest rule that it starts with, and any other is changed character by character.
So the graph first tags the short graphemes, as in SHORT e OPEN ◌́ CLOSE, and has rules for the tagged form.
"""

import base64
from collections.abc import Iterable
from functools import partial
from itertools import compress

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.graph import edits, probing, strings
from steps.text.graph.alignment import Text
from steps.text.graph.charsmap import read_keys, write_charsmap
from steps.text.graph.reserved import CLOSE, DROP, ESCAPES, MARK, OPEN, SHORT, escape

_LONGEST = 5
_ACCENT = "\u0301"
_MALAYALAM_DOT_REPH = "\u0d4e"
"""The one short prefix that is a letter."""
# Characters by their length in UTF-8.
_ONE, _TWO, _THREE, _FOUR = "[ -~]", r"[\x{80}-\x{7ff}]", r"[\x{800}-\x{ffff}]", r"[\x{10000}-\x{10ffff}]"
_SHORT_GRAPHEME = "|".join(
    f"{base}{OPEN}(?:{rest}){CLOSE}"
    for base, rest in ((_ONE, f"{_TWO}{_TWO}?|{_THREE}|{_FOUR}"), (_TWO, f"{_TWO}|{_THREE}"), (_THREE, _TWO))
)


def normalize(b: Builder, text: Text, stage: Json) -> Text:
    if not stage["precompiled_charsmap"]:
        return text
    keys = [key.decode() for key in read_keys(base64.b64decode(stage["precompiled_charsmap"]), _LONGEST)]
    results = dict(zip(keys, probing.normalize(stage, keys), strict=True))
    extenders, prefixes, controls = _grapheme_classes()
    rules = strings.escaped_rules({key: results[key] for key in keys if len(key) == 1})
    (rules["\r\n"],) = probing.normalize(stage, ["\r\n"])
    rules |= {SHORT: "", OPEN: ""}
    # After a prefix, such as the Arabic number sign, a letter does not start a grapheme.
    rules |= {prefix + SHORT: rules.get(prefix, prefix) for prefix in prefixes}
    for key, result in results.items():
        shortest = not any(key[:length] in results for length in range(1, len(key)))
        if shortest and key[0] not in controls and extenders.issuperset(key[1:]):
            rules[SHORT + key[0] + OPEN + key[1:]] = escape(result) + DROP

    singles = {key for key in keys if len(key) == 1}
    busy = {*singles, *prefixes, *"\r\n"}
    change = partial(_apply, b, rules=rules, extenders=extenders, controls=controls)
    cluster = rf"[{strings.ranges(prefixes)}]*(?:\r\n|{edits.CHARACTER})"
    return edits.only_at(b, text, change, busy, joiners=extenders, cluster=cluster)


def _apply(
    b: Builder, text: ir.Value, rules: dict[str, str], extenders: set[str], controls: set[str]
) -> ir.Value:
    # The text starts and ends with a mark, so the runs are plain, extending, plain, ..., plain.
    extending = strings.ranges(extenders)
    runs = strings.find_all(b, text, f"[{extending}]+|[^{extending}]+")
    pairs = b.op("Reshape", b.op("Concat", runs, strings.constant(b, ""), axis=0), [-1, 2])
    text = strings.join(b, strings.join(b, pairs, OPEN, axis=1), CLOSE)
    # Nothing extends a control character, so what follows one starts a grapheme.
    edge = f"[{strings.ranges(controls)}{MARK}]|{ESCAPES[chr(0)]}"
    text = strings.replace(b, text, f"({edge}){OPEN}(.)", rf"\1\2{OPEN}")
    text = strings.replace(b, text, _SHORT_GRAPHEME, rf"{SHORT}\0")
    text = strings.rewrite(b, text, rules)
    return strings.join(b, strings.between(b, text, f"{DROP}[^{CLOSE}]*{CLOSE}|{CLOSE}"))


def _grapheme_classes() -> tuple[set[str], set[str], set[str]]:
    """The characters that join the one before, those that join the one after, and those that join none.

    A rule that deletes a character takes the rest of its grapheme along, which shows where that ends.
    """

    def joins(firsts: Iterable[str], pairs: list[str]) -> list[bool]:
        charsmap = base64.b64encode(write_charsmap({char.encode(): "" for char in firsts})).decode()
        return [
            not left
            for left in probing.normalize({"type": "Precompiled", "precompiled_charsmap": charsmap}, pairs)
        ]

    candidates = probing.matching(r"\p{M}\p{L}\p{Sk}\p{Cf}")
    extenders = compress(candidates, joins("-", [f"-{char}" for char in candidates]))
    # Only those that leave room for an accent within a short grapheme can be asked about.
    odd = [
        char
        for char in probing.matching(r"\p{Cc}\p{Cf}\p{Zl}\p{Zp}" + _MALAYALAM_DOT_REPH)
        if "\0" < char <= "\uffff"
    ]
    prefixes = compress(odd, joins(odd, [f"{char}-" for char in odd]))
    controls = set(odd).difference(compress(odd, joins(odd, [char + _ACCENT for char in odd])))
    return set(extenders), set(prefixes), controls
