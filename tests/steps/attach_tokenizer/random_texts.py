"""Seeded random texts over all of Unicode, with more of what tokenizers treat specially."""

import random
import unicodedata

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


def splitting_texts(seed, count, tokens):
    """Short texts of the few characters on which the ends of words turn."""
    rng = random.Random(seed)
    pool = [*"'''sStrelLvdmſK aab12 3٣ \n\n\r\t\xa0!.▁▁>\0\x04\ufdd0\ufdd1\ufde0é\u0301`", "  ", *tokens[:2]]
    return ["".join(rng.choices(pool, k=rng.randrange(10))) for _ in range(count)]


def composing_texts(seed, count, tokens):
    """Texts for Unicode's normal forms: composed characters taken apart and shuffled, among stray accents."""
    rng = random.Random(seed)
    chars = [chr(point) for point in range(0x30000) if not 0xAC00 <= point < 0xE000]
    accents = [char for char in chars if unicodedata.combining(char)]
    # With the singletons, and those that are excluded from composition.
    composed = [char for char in chars if unicodedata.normalize("NFD", char) != char]
    compatible = [char for char in chars if unicodedata.decomposition(char).startswith("<")]

    def some(pool, most):
        return "".join(rng.choices(pool, k=rng.randint(1, most)))

    def shuffled():
        base, *rest = unicodedata.normalize("NFD", rng.choice(composed))
        rest += rng.choices(accents, k=rng.randrange(3))
        return base + "".join(rng.sample(rest, len(rest)))

    fragments = [
        shuffled,
        shuffled,
        lambda: some(composed, 2),
        lambda: some(compatible, 2),
        lambda: some(accents, 40),
        lambda: some("\u0300\u0301\u0302\u0308\u0313\u031b\u0323\u0327\u0338\u0344\u0345", 4),
        lambda: some("aeouAαω<=\0\ufdd1", 1),
        lambda: some("\u1100\u1112\u1113\u1161\u1175\u1176\u11a7\u11a8\u11c2\u11c3가각히", 5),
        lambda: some("\u0dd9\u0dcf\u0dca\u0ddc\u0cc6\u0cc2\u0cd5\u0f71\u0f72\u0f73", 5),
        # Vowel signs that compose with themselves.
        lambda: some("\U0001611e\U0001611f\U00016121\U00016129\U00016d63\U00016d67\U00016d68", 7),
        lambda: rng.choice(" \t\n\u2000") * rng.randrange(1, 60),
        lambda: some(" \t\n", 6),
        lambda: rng.choice(tokens),
    ]
    return ["".join(rng.choice(fragments)() for _ in range(rng.randrange(10))) for _ in range(count)]
