"""Reads and writes SentencePiece's table of string replacements.

The format is the size of a trie in bytes, the trie, then the replacements, each ending in NUL. The trie is a
darts-clone double array of 32-bit units. A node's children sit at its base XOR their label. A unit holds its
label (bits 0-7), whether a key ends there (bit 8) and its own index XOR its base (from bit 10, times 256 if
bit 9 is set). Where a key ends, the child with label 0 holds bit 31 and the place of the replacement.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

_BLOCK = 256
_KEY_ENDS = 1 << 8
_VALUE = 1 << 31
# How many of the newest blocks are searched for room. More gives a smaller table, slowly.
_OPEN_BLOCKS = 2

_Node = tuple[tuple[int, int], ...]
"""Sorted pairs of a label and a node's number; for label 0, a replacement's place."""


def write_charsmap(rules: Mapping[bytes, str]) -> bytes:
    places, replacements = {}, bytearray()
    for replacement in sorted(set(rules.values())):
        places[replacement] = len(replacements)
        replacements += replacement.encode() + b"\0"
    nodes = _shared_trie(rules, places)
    bases, size = _place(nodes)

    def unit(index: int, label: int, node: int) -> int:
        return (index ^ bases[node]) << 10 | (_KEY_ENDS if nodes[node][0][0] == 0 else 0) | label

    # Bit 31 counts as part of the label, so an unused unit matches no byte.
    units = [_VALUE] * size
    units[0] = unit(0, 0, len(nodes) - 1)
    for base, children in zip(bases, nodes, strict=True):
        for label, child in children:
            units[base ^ label] = unit(base ^ label, label, child) if label else _VALUE | child
    return struct.pack(f"<{size + 1}I", 4 * size, *units) + replacements


def read_keys(charsmap: bytes, longest: int) -> Iterator[bytes]:
    """The keys of at most `longest` bytes, shortest first."""
    (size,) = struct.unpack_from("<I", charsmap)
    units = np.frombuffer(charsmap, "<u4", size // 4, offset=4).astype(np.int64)
    indices = np.arange(len(units))
    bases = (indices ^ (units >> 10 << ((units & 1 << 9) >> 6))).tolist()
    children = defaultdict(list)
    for index, unit in enumerate(units.tolist()):
        if (label := unit & 0xFF) and not unit & _VALUE:
            children[index ^ label].append((bytes([label]), index))
    level = [(b"", 0)]
    for _ in range(longest):
        level = [(key + label, child) for key, index in level for label, child in children[bases[index]]]
        yield from (key for key, index in level if units[index] & _KEY_ENDS)


def _shared_trie(rules: Mapping[bytes, str], places: Mapping[str, int]) -> list[_Node]:
    """The trie's nodes, root last. Equal subtrees are one node, which keeps whole Unicode planes small."""
    numbers: dict[_Node, int] = {((0, place),): number for number, place in enumerate(places.values())}
    leaves = {replacement: number for number, replacement in enumerate(places)}
    children: dict[bytes, dict[int, int]] = defaultdict(dict)
    for key, replacement in rules.items():
        children[key[:-1]][key[-1]] = leaves[replacement]
    for depth in range(max(map(len, children)), 0, -1):
        for key in sorted(key for key in children if len(key) == depth):
            node = children.pop(key) | ({0: places[rules[key]]} if key in rules else {})
            children[key[:-1]][key[-1]] = numbers.setdefault(tuple(sorted(node.items())), len(numbers))
    return [*numbers, tuple(sorted(children[b""].items()))]


def _place(nodes: list[_Node]) -> tuple[list[int], int]:
    """A base of its own for each node, at which its children's units are free, and the array's size."""
    bases = [0] * len(nodes)
    taken: set[int] = set()
    free: dict[int, None] = {}
    # Block 0 holds only the root's unit.
    size = _BLOCK
    # Nodes of one size fit together best.
    for number in sorted(range(len(nodes)), key=lambda number: -len(nodes[number])):
        labels = [label for label, _ in nodes[number]]
        candidates = (index ^ labels[0] for index in free)
        base = next(
            (b for b in candidates if b not in taken and all(b ^ label in free for label in labels)), 0
        )
        if not base:
            base, size = size, size + _BLOCK
            free = {index: None for index in free if index >= size - _OPEN_BLOCKS * _BLOCK}
            free |= dict.fromkeys(range(base, size))
        for label in labels:
            del free[base ^ label]
        taken.add(base)
        bases[number] = base
    return bases, size
