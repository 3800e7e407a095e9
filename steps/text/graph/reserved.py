"""The characters and ids that the graph keeps for its own use.

As a rule, a batch passes through the graph as one string, in which a `MARK` stands for each row's edge and
for each added token found so far. These characters are Unicode noncharacters. Where a text holds one all the
same, it is escaped on the way in, and so is NUL, at which the extension ops cut a string.
"""

ESCAPE, MARK, UNKNOWN, BREAK, OPEN, CLOSE, SHORT, DROP = _RESERVED = [chr(0xFDD0 + i) for i in range(8)]
ESCAPES = {char: ESCAPE + chr(0xFDE0 + index) for index, char in enumerate(["\0", *_RESERVED])}
_TRANSLATION = str.maketrans(ESCAPES)

MARK_ID = -1
"""Holds a `MARK`'s place among token ids."""
EDGE_ID = -2
"""Comes before the first row, between rows and after the last."""


def escape(text: str) -> str:
    return text.translate(_TRANSLATION)
