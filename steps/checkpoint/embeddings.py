"""Describes a checkpoint's embeddings, for the inputs that the model is to have."""

from collections.abc import Mapping
from functools import partial

from steps.checkpoint.family import OpenCheckpoint
from steps.model.encoder import Counted, Embeddings, Given, Indices, Lookup, Places
from steps.model.tensor import Array, Tensor


def positions_of(checkpoint: OpenCheckpoint, fed: Mapping[str, str]) -> Indices:
    """`fed` has the name of each input, by its role."""
    if "position_ids" in fed:
        return Given(fed["position_ids"])
    if checkpoint.family.positions == "skip_padding":
        return Counted(fed["input_ids"], checkpoint.config.get("pad_token_id"))
    return Places()


def describe_embeddings(
    checkpoint: OpenCheckpoint, fed: Mapping[str, str], task_id: int | None
) -> Embeddings:
    words = checkpoint.tensor("words")
    if checkpoint.family.zero_pad_row:
        words = Tensor(
            words.name, words.shape, partial(_without_row, words, checkpoint.config.get("pad_token_id"))
        )
    lookups, constant_rows = [Lookup("words", words, Given(fed["input_ids"]))], []
    for table, role, row in (("token_types", "token_type_ids", 0), ("task_types", "task_type_ids", task_id)):
        if role in fed:
            lookups.append(Lookup(table, checkpoint.tensor(table), Given(fed[role])))
        elif checkpoint.has(table) and row is not None:
            constant_rows.append((checkpoint.tensor(table), row))
    offset = None
    if checkpoint.has("positions"):
        stored, first = checkpoint.tensor("positions"), checkpoint.family.first_position

        def read() -> Array:
            # A table whose ids are not an input adds one row to every token, so that joins the positions.
            return sum((table.array[row] for table, row in constant_rows), stored.read()[first:])

        positions = Tensor(stored.name, (stored.shape[0] - first, stored.shape[1]), read)
        lookups.insert(1, Lookup("positions", positions, checkpoint.positions))
    elif constant_rows:
        [(types, row)] = constant_rows
        offset = Tensor("offset", types.shape[1:], lambda: types.array[row])
    projection = checkpoint.linear("projection") if checkpoint.has("projection.weight") else None
    norm = checkpoint.norm("embedding_norm") if checkpoint.has("embedding_norm.weight") else None
    return checkpoint.family.embeddings(checkpoint, Embeddings(tuple(lookups), norm, offset, projection))


def _without_row(table: Tensor, row: int) -> Array:
    array = table.read().copy()
    array[row] = 0
    return array
