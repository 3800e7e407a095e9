"""The pre-tokenizers of byte-level BPE.

Their patterns look ahead and take the first alternative that fits. The op does not look ahead and takes the
longest, so each pattern is written again here, and any other is refused.
"""

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.components import stages
from steps.text.forms import GPT2_WORDS, LLAMA3_WORDS, QWEN_WORDS
from steps.text.graph import probing, strings
from steps.text.graph.components import unsupported
from steps.text.graph.reserved import BREAK, ESCAPE, MARK
from steps.text.graph.strings import SPACES, SPACES_IN_LINE

_MOST_DIGITS = {QWEN_WORDS: 1, LLAMA3_WORDS: 3}


def split(b: Builder, text: ir.Value, pre_tokenizer: Json | None) -> ir.Value:
    """The words and marks of `text`. A `BREAK` is in neither, and so ends a word."""
    *earlier, last = stages(pre_tokenizer) or [{"type": "none"}]
    for stage in earlier:
        if stage["type"] != "Digits":
            raise unsupported("BPE after the pre-tokenizer", stage)
        digits = strings.ranges(probing.word_breaks(stage | {"individual_digits": True}))
        number = f"[{digits}]" if stage["individual_digits"] else f"[{digits}]+"
        text = strings.join(b, strings.find_all(b, text, f"{number}|[^{digits}]+"), BREAK)

    isolates = last.get("behavior", "Isolated") == "Isolated" and not last.get("invert")
    written = last.get("pattern", {}).get("Regex", {}).get("pattern") if isolates else None
    if written == GPT2_WORDS:
        spaces, pattern = SPACES, _gpt2()
    elif written in _MOST_DIGITS:
        spaces, pattern = SPACES_IN_LINE, _by_line(_MOST_DIGITS[written])
    else:
        raise unsupported("BPE after the pre-tokenizer", last)
    # This does the work of \s+(?!\S).
    text = strings.replace(b, text, f"([{spaces}])([{spaces}][^{SPACES}{MARK}{BREAK}])", rf"\1{BREAK}\2")
    return strings.find_all(b, text, f"{pattern}|{MARK}")


def _gpt2() -> str:
    letters, digits = _letters(), strings.ranges(probing.matching(r"\p{N}"))
    others = f"[^{SPACES}{letters}{digits}{MARK}{BREAK}]"
    return f"'(?:s|t|re|ve|m|ll|d)| ?(?:[{letters}]+|[{digits}]+|{others}+)|[{SPACES}]+"


def _by_line(most_digits: int) -> str:
    letters, digits = _letters(), strings.ranges(probing.matching(r"\p{N}"))
    neither = f"{letters}{digits}{MARK}{BREAK}"
    # The long s is an s in another case.
    contraction = "'(?:[sSſtTmMdD]|[rRvV][eE]|[lL][lL])"
    no_contraction = f"[{_letters('sSſtTmMdDrRvVlL')}]|[rRvV][{_letters('eE')}]|[lL][{_letters('lL')}]"
    word_start = rf"(?:[^\r\n'{neither}]|{ESCAPE}.)?[{letters}]|'(?:{no_contraction})"
    return (
        f"{contraction}|'[rRvVlL]|(?:{word_start})[{letters}]*|[{digits}]{{1,{most_digits}}}"
        rf"| ?[^{SPACES}{neither}]+[\r\n]*|[{SPACES}]*[\r\n]|[{SPACES_IN_LINE}]+"
    )


def _letters(but: str = "") -> str:
    return strings.ranges(set(probing.matching(r"\p{L}")).difference(but))
