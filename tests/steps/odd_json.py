"""Seeded wrong values in a JSON document."""

import json
import random

ODD_VALUES = [
    None,
    True,
    0,
    -1,
    3,
    10**30,
    0.5,
    float("nan"),
    "",
    "x",
    "\ud800",
    [],
    [[]],
    [1],
    {},
    {"0": {}},
]


def odd_documents(text, count):
    """`count` copies of `text`, each with one value, at any depth, replaced or removed."""
    generator = random.Random(0)
    for _ in range(count):
        root = node = json.loads(text)
        while True:
            key = generator.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (isinstance(node[key], dict | list) and node[key] and generator.random() < 0.75):
                break
            node = node[key]
        if generator.random() < 0.2:
            del node[key]
        else:
            node[key] = generator.choice(ODD_VALUES)
        yield json.dumps(root)
