"""Holds the attached tokenizer to its files, and to the reference's own tokens, on the validated texts."""

import json
from itertools import zip_longest
from pathlib import Path

from engine import Context, Gate
from steps.artifacts import ModelInfo, OnnxModel
from steps.text.check import first_difference
from steps.validate.running.recordings import Recording
from steps.validate.suite import Suite

_WAY_OUT = (
    "A unigram tokenizer may split a rare word in either of two ways that score the same: to accept that, "
    "remove the row from data. For exact ids, leave attach_tokenizer out and tokenize in the application."
)


def token_gate(model: OnnxModel, suite: Suite, context: Context) -> Gate:
    data = suite.texts
    assert data is not None

    def build(folder: Path) -> None:
        difference = first_difference(model, data.texts, data.pairs)
        found = difference and {"row": difference.index, "detail": difference.detail}
        (folder / "difference.json").write_text(json.dumps(found), encoding="utf-8")

    # A batch's digest covers its texts and the source's tokens for them.
    material = {
        "tokenizer": context.digest(model.tokenizer_graph_path),
        "batches": [[batch.rows, batch.digest] for batch in suite.batches.main],
    }
    found = json.loads((context.memo("tokens", material, build) / "difference.json").read_bytes())
    return Gate(
        name="token ids",
        passed=found is None,
        measured=f"differ for {suite.show(found['row'])}" if found else "the source's",
        limit="the source's",
        hint=f"For that text, {found['detail']}. {_WAY_OUT}" if found else None,
    )


def reference_token_gates(suite: Suite, info: ModelInfo, reference: Recording) -> list[Gate]:
    """None unless the reference tokenized the texts itself. The gate above holds the graph to our tokens."""
    if not reference.run.tokens:
        return []
    name, limit = "token ids of the reference", "the reference's"
    # A model without that input never sees the token types.
    read = {"input_ids", "attention_mask", *(spec.role for spec in info.inputs)}
    for batch in suite.batches.main:
        tokens = suite.tokens(batch)
        types = tokens.type_ids * tokens.feeds_types
        ours = {"input_ids": tokens.ids, "attention_mask": tokens.mask, "token_type_ids": types}
        for place, theirs in enumerate(reference.tokens(batch)):
            for role in (role for role in theirs if role in read):
                expected, found = theirs[role].tolist(), ours[role][place][tokens.mask[place] != 0].tolist()
                if expected != found:
                    at = [a == b for a, b in zip_longest(expected, found)].index(False)
                    hint = (
                        f"From position {at}, its {role} are {expected[at : at + 8]} and the model's "
                        f"{found[at : at + 8]}. Check that both have the same tokenizer and max_length."
                    )
                    measured = f"differ for {suite.show(batch.rows[place])}"
                    return [Gate(name=name, passed=False, measured=measured, limit=limit, hint=hint)]
    return [Gate(name=name, passed=True, measured=limit, limit=limit)]
