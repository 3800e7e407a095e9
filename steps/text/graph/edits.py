"""The changes that the graph makes to a text. Each keeps up the text's spans, if it has any."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Set

import onnx_ir as ir

from steps.onnx.builder import Builder
from steps.text.graph import alignment, strings
from steps.text.graph.alignment import Rule, Spans, Text
from steps.text.graph.reserved import ESCAPE, ESCAPES, MARK, escape
from steps.text.graph.strings import constant, find_all, join, label, lengths, literal, ranges
from steps.text.graph.tensors import END, column, flat

Change = Callable[[ir.Value], ir.Value]
CHARACTER = f"(?:{ESCAPE}.|[^{MARK}])"


def replace(b: Builder, text: Text, pattern: str, new: str, rule: Rule | None = alignment.from_end) -> Text:
    """Without a `rule`, what replaces a match stands for all of it."""
    string = strings.replace(b, text.string, pattern, new)
    if not text.spans:
        return Text(string)
    parts = strings.split(b, text.string, pattern)
    before, after = lengths(b, parts), lengths(b, strings.replace(b, parts, pattern, new))
    if rule:
        return Text(string, alignment.moved(b, text.spans, before, after, rule))
    return Text(string, alignment.merged(b, text.spans, before, after, b.op("Less", after, before)))


def prefix(b: Builder, text: Text, start: str, unless: str = "") -> Text:
    """Put `start` before each stretch between marks, `unless` that starts with one of these characters."""
    return replace(b, text, f"{MARK}([^{MARK}{unless}])", rf"{MARK}{verbatim(start)}\1", alignment.prefixed)


def verbatim(replacement: str) -> str:
    return escape(replacement).replace("\\", "\\\\")


def replace_runs(
    b: Builder, text: Text, pattern: str, new: str, rule: Rule | None = alignment.from_end
) -> Text:
    """Faster than `replace` where matches are few, or the pattern is large. None may hold a mark."""
    runs = f"(?:{pattern})+"
    others = strings.between(b, text.string, runs)
    string = join(b, others, new)
    if not text.spans:
        return Text(string)
    kept = lengths(b, others)
    found = lengths(b, b.op("Concat", find_all(b, text.string, runs), constant(b, ""), axis=0))
    before, after = _in_turn(b, kept, found), _in_turn(b, kept, b.op("Mul", b.op("Sign", found), len(new)))
    if rule:
        return Text(string, alignment.moved(b, text.spans, before, after, rule))
    is_found = b.op("Greater", _in_turn(b, b.op("Mul", kept, 0), found), 0)
    return Text(string, alignment.merged(b, text.spans, before, after, is_found))


def strip(b: Builder, text: Text, spaces: str, *, left: bool = True, right: bool = True) -> Text:
    """Remove `spaces` from the ends of each stretch between marks."""
    first, last = (f"[^{MARK}{spaces * side}]" for side in (left, right))
    kept = f"{MARK}|[^{MARK}{spaces * (left or right)}]|{first}[^{MARK}]*{last}"
    string = join(b, find_all(b, text.string, kept))
    if text.spans and left:
        text = replace(b, text, f"{MARK}[{spaces}]+", MARK, alignment.from_start)
    if text.spans and right:
        text = replace(b, text, f"[{spaces}]+{MARK}", MARK)
    return Text(string, text.spans)


def substitute(b: Builder, text: Text, rules: Mapping[str, str]) -> tuple[Text, ir.Value]:
    """Apply the longest rule at each place. Also gives the numbers of the rules that were applied."""
    seconds: dict[str, set[str]] = defaultdict(set)
    for old in rules:
        seconds[old[0]].update(old[1:2])
    # The other parts run on for as long as two characters show that no rule starts.
    harmless = [f"{literal(c)}[^{ranges({*seconds, *seconds[c]})}]" for c in seconds if c not in rules]
    others = "|".join([f"[^{ranges(seconds)}]", *harmless])
    pattern = "|".join([*map(literal, sorted(rules)), f"(?:{others})+", f"[{ranges(seconds)}]"])
    parts = find_all(b, text.string, pattern)
    which = label(b, parts, {old: index for index, old in enumerate(rules)}, default=-1)
    found = b.op("Greater", which, -1)
    results = b.op("Where", found, b.op("Gather", constant(b, *rules.values()), which), parts)
    spans = text.spans and alignment.merged(b, text.spans, lengths(b, parts), lengths(b, results), found)
    return Text(join(b, results), spans), b.op("Compress", which, found)


def change_characters(b: Builder, text: Text, changes: Mapping[str, str]) -> Text:
    rules = strings.escaped_rules(changes)
    return only_at(b, text, lambda busy: strings.rewrite(b, busy, rules), changes.keys())


def only_at(
    b: Builder,
    text: Text,
    change: Change,
    chars: Set[str],
    *,
    joiners: Set[str] = frozenset(),
    cluster: str = CHARACTER,
    rule: Rule = alignment.from_start,
) -> Text:
    """Apply `change` to all that it can change: `chars`, and `joiners` with the character before.

    Changing takes a microsecond a byte, and finding a hundredth of that. `cluster` is the pattern of the
    least that can be changed on its own, but for the joiners after it.
    """
    unit = f"{ESCAPE}."
    if chars := chars - ESCAPES.keys():
        unit += f"|[{ranges(chars)}]"
    if joiners:
        unit += f"|[^{MARK}]?[{ranges(joiners)}]"
        cluster = f"(?:{cluster})[{ranges(joiners)}]*"
    # Each mark in `busy` stands for one of the stretches that are left out.
    busy = _marked(b, find_all(b, text.string, f"(?:{unit})+"))
    quiet = strings.between(b, text.string, f"(?:{unit})+")
    parts = find_all(b, change(busy), f"{MARK}|[^{MARK}]+")
    string = join(b, b.op("ScatterElements", parts, _marks(b, parts), quiet))
    if not text.spans:
        return Text(string)
    clusters = find_all(b, busy, f"{MARK}|{cluster}")
    return Text(string, _by_cluster(b, text.spans, clusters, lengths(b, quiet), change, rule))


def _by_cluster(
    b: Builder, spans: Spans, clusters: ir.Value, quiet: ir.Value, change: Change, rule: Rule
) -> Spans:
    """Changes the clusters once more, each between marks, to see how long each becomes."""
    marks = _marks(b, clusters)
    alone = b.op("ScatterElements", clusters, marks, b.op("Expand", constant(b, ""), b.op("Shape", marks)))
    results = find_all(b, change(_marked(b, alone)), f"[^{MARK}]*{MARK}")
    after = b.op("Sub", b.op("Slice", lengths(b, results), [1], [END]), 1)
    old, new = (b.op("ScatterElements", each, marks, quiet) for each in (lengths(b, clusters), after))
    return alignment.moved(b, spans, old, new, rule)


def _marked(b: Builder, parts: ir.Value) -> ir.Value:
    empty = constant(b, "")
    return join(b, b.op("Concat", empty, parts, empty, axis=0), MARK)


def _marks(b: Builder, parts: ir.Value) -> ir.Value:
    return flat(b, b.op("NonZero", label(b, parts, {MARK: 1}, default=0)))


def _in_turn(b: Builder, first: ir.Value, second: ir.Value) -> ir.Value:
    return flat(b, b.op("Concat", column(b, first), column(b, second), axis=1))
