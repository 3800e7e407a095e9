"""Seeded damage to a file's bytes, for the parsers that we wrote."""

import random


def mutations(data, count, span=None):
    """`count` damaged copies of `data`. `span` keeps the damage to its first bytes."""
    generator = random.Random(0)
    for _ in range(count):
        damaged = bytearray(data)
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(min(span or len(data), len(damaged)) + 1)
            replacement = generator.choice(
                [b"", b"\xff" * 4, b"\0", generator.randbytes(1), generator.randbytes(3)]
            )
            damaged[at : at + generator.choice([0, 1, len(replacement)])] = replacement
        yield bytes(damaged)
