"""Seeded random texts over all of Unicode, with more of what tokenizers treat specially."""

import random

from tests.tokenizing import HARD_TEXTS

_RANGES = [
    (0, 0x80),
    (0x80, 0x800),
    (0x300, 0x370),  # accents
    (0x600, 0x606),  # signs that join the next character
    (0x800, 0xD800),
    (0x900, 0xF00),  # Indic scripts and Thai
    (0xE000, 0x20000),
    (0xFDD0, 0xFDF0),  # noncharacters, which the graph uses itself
    (0x20000, 0x110000),
]
_SPECIAL = [
    *" \t\n\r\x85\xa0\u3000\u2028\0\x1c\u200b\u200d\ufe0f\ufeff\ufffd▁'#.,1",
    "##",
    "\x01",
    " a\0a ",
    "\ufdd0\ufde1",
    " \ufdd70",
    " \ufdd3,",
    "℡",  # decomposes into capitals
    "'s",
    "'ll",
    "\r\n",
]


def random_texts(seed, count, tokens):
    """`tokens` are mixed in as they are, in capitals and with an invisible character inside."""
    rng = random.Random(seed)
    fragments = [
        *(lambda bounds=bounds: chr(rng.randrange(*bounds)) for bounds in _RANGES),
        lambda: " ",
        lambda: " ",
        lambda: rng.choice("aeostAEO"),
        lambda: rng.choice(_SPECIAL),
        lambda: rng.choice("a.!0哈") * rng.randrange(2, 12),
        lambda: rng.choice(HARD_TEXTS)[rng.randrange(20) :][: rng.randrange(12)],
        lambda: rng.choice(tokens),
        lambda: rng.choice(tokens).upper(),
        lambda: "\u200b".join(rng.choice(tokens)),
    ]
    return ["".join(rng.choice(fragments)() for _ in range(rng.randrange(12))) for _ in range(count)]
