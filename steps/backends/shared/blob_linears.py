"""Lays linear layers out for the native operator. steps/kernels/c/model.h names the parts."""

from dataclasses import dataclass, replace

import numpy as np

from steps.backends.shared.blob_writer import BlobWriter
from steps.backends.shared.products import bias_of
from steps.model.encoder import Linear
from steps.model.tensor import Array
from steps.quant.choose import for_each_token
from steps.quant.plan import Int8, QuantPlan
from steps.quant.rounding import round_to_int8

TILE, PANEL, LINE = 16, 32, 64
PADDING = -1
_LEVELS_IN_A_WORD = 4


def padded(indices: Array, multiple: int) -> Array:
    """Along the last axis."""
    widths = [*[(0, 0)] * (indices.ndim - 1), (0, -indices.shape[-1] % multiple)]
    return np.pad(indices, widths, constant_values=PADDING)


def taken(array: Array, indices: Array, axis: int = 0) -> Array:
    """With zeros for `PADDING`."""
    result = array.take(indices, axis)
    result.swapaxes(0, axis)[indices == PADDING] = 0
    return result


def strips(matrix: Array) -> Array:
    """[depth, columns, ...] as [columns / TILE, depth, TILE, ...]."""
    return matrix.reshape(len(matrix), -1, TILE, *matrix.shape[2:]).swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class Intake:
    """The channels of a linear layer's input as the operator holds them, and how they are rounded."""

    channels: Array
    choice: Int8 | None

    def part(self, channels: Array) -> "Intake":
        return Intake(padded(channels, LINE), self.choice)

    @property
    def own_choice(self) -> Int8 | None:
        """Counted in its own channels."""
        if self.choice is None:
            return None
        choice, own = self.choice, self.channels
        apart = np.flatnonzero(np.isin(own, choice.apart))
        channels = replace(choice.channels, mean=taken(choice.channels.mean, own))
        return replace(choice, smoothing=choice.smoothing[own], apart=apart, channels=channels)


def intakes_of(linears: list[Linear], plan: QuantPlan) -> dict[Linear, Intake]:
    """For layers that read one input. Those that share a choice share an intake."""
    found: dict[Linear, Intake] = {}
    for choice in dict.fromkeys(plan.get(linear.id) for linear in linears):
        assert choice is None or isinstance(choice, Int8)
        readers = [linear for linear in linears if plan.get(linear.id) is choice]
        own = choice and for_each_token(choice, np.hstack([linear.weight.array for linear in readers]))
        found |= dict.fromkeys(readers, Intake(padded(np.arange(linears[0].weight.shape[0]), LINE), own))
    return found


def write_intake(blob: BlobWriter, intake: Intake) -> None:
    choice = intake.own_choice
    if blob.present(choice) and choice:
        evener = np.where(intake.channels == PADDING, 0, 1 / choice.smoothing)
        evener[choice.apart] = 0
        blob.array(evener)
        blob.numbers(len(choice.apart))
        if len(choice.apart):
            blob.array(choice.apart, "<i4")


def write_linear(blob: BlobWriter, linear: Linear, intake: Intake, columns: Array, bias: bool = True) -> None:
    """Those `columns` of it, over the intake's channels."""
    columns, weight = padded(columns, PANEL), linear.weight.array
    # A copy of the part alone, not first of all its rows or columns.
    rows, own = intake.channels[intake.channels != PADDING], columns[columns != PADDING]
    part = weight[rows[0] : rows[-1] + 1, own[0] : own[-1] + 1]
    matrix = taken(taken(part, _from(intake.channels, rows[0])), _from(columns, own[0]), axis=1)
    addend = taken(bias_of(linear), columns) * bias
    if (choice := intake.own_choice) is None:
        blob.array(addend)
        blob.array(strips(matrix))
        return
    rounded = round_to_int8(matrix, choice)
    blob.array(addend + rounded.correction)
    blob.array(rounded.scales)
    blob.array(rounded.levels.sum(axis=0, dtype=np.int32))
    if len(choice.apart):
        blob.array(strips(rounded.apart))
    blob.array(strips(rounded.levels.reshape(-1, _LEVELS_IN_A_WORD, len(columns)).swapaxes(1, 2)), "i1")


def _from(indices: Array, first: int) -> Array:
    return np.where(indices == PADDING, PADDING, indices - first)
