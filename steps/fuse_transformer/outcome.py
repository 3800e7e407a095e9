"""What fusing gave, and whether that is what the recipe asked for."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import onnx_ir as ir

from engine import Context, StepError
from steps.artifacts import EncoderInfo, Layout
from steps.fuse_transformer.check import Case
from steps.fuse_transformer.options import FuseOptions
from steps.lift.layers import Miss
from steps.onnx.description import Description


class Sizes(NamedTuple):
    """Of one layer."""

    heads: int
    head_size: int
    hidden_size: int
    key_heads: int | None = None
    """None where they were not told apart from `heads`."""


@dataclass(frozen=True)
class Outcome:
    model: ir.Model
    layout: Layout | None
    fused: int
    misses: list[Miss]
    sizes: list[Sizes]
    cases: list[Case]
    """What to compare the model with its input on."""
    description: Description | None = None
    """What the model was lowered from, if nothing has changed it since."""

    @property
    def found(self) -> int:
        return self.fused + len(self.misses)


def count_ops(model: ir.Model) -> dict[str, int]:
    return dict(sorted(Counter(node.op_type for node in model.graph.all_nodes()).items()))


def report(outcome: Outcome, ops_before: dict[str, int], context: Context) -> None:
    context.findings.summary = f"{outcome.fused} of {outcome.found} layers" + (
        f", {outcome.layout}" if outcome.fused else ""
    )
    context.findings.details |= {
        "layout": outcome.layout,
        "layers_found": outcome.found,
        "layers_fused": outcome.fused,
        "layers_missed": list(map(str, outcome.misses)),
        "num_heads": max((size.heads for size in outcome.sizes), default=None),
        "hidden_size": max((size.hidden_size for size in outcome.sizes), default=None),
        "ops_before": ops_before,
        "ops_after": count_ops(outcome.model),
    }


def enforce(outcome: Outcome, options: FuseOptions, context: Context) -> None:
    requirement = options.requirement
    if requirement == "none" or (outcome.fused and (requirement == "any" or not outcome.misses)):
        for miss in outcome.misses if options.require else ():
            context.note(f"Not fused: {miss}.")
        return
    if not outcome.found:
        raise StepError(
            "found no attention layer: no Softmax lies between two products of hidden states",
            hint="Is it a transformer, and not fused already? Remove this step, or set require: none.",
            option="require",
        )
    hint = f"Set require: {'any' if outcome.fused else 'none'} to leave such layers as they are."
    if outcome.layout is None:
        hint += " If the model is not a BERT-style encoder, set model_type."
    raise StepError(
        "\n  ".join([f"fused {outcome.fused} of {outcome.found} layers", *map(str, outcome.misses)]),
        hint=hint,
        option="require",
    )


def cross_check(sizes: list[Sizes], options: FuseOptions, config: EncoderInfo) -> None:
    """Refuse heads or a hidden size that the graph contradicts. An option overrides the config."""
    if not sizes:
        return
    heads, hidden = {size.heads for size in sizes}, {size.hidden_size for size in sizes}
    key_heads = {size.key_heads or size.heads for size in sizes}
    # A pruned model's config gives the heads that it had before.
    unpruned = {size.hidden_size // size.head_size for size in sizes}
    for option, stated, configured, found, allowed in (
        ("num_heads", options.num_heads, config.heads, heads, heads | unpruned),
        ("hidden_size", options.hidden_size, config.hidden_size, hidden, hidden),
        ("num_key_value_heads", options.num_key_value_heads, None, key_heads, key_heads),
    ):
        graph = " and ".join(map(str, sorted(found)))
        if stated and stated not in allowed:
            raise StepError(
                f"{option} is {stated}, but the graph has {graph}",
                hint="Remove it, or set it to 0, to take the graph's.",
                option=option,
            )
        if not stated and configured and configured not in allowed:
            raise StepError(
                f"the model's config gives {option} as {configured}, but the graph has {graph}",
                hint=f"Is it another model's config? If the graph is right, set {option}: {max(found)}.",
            )
