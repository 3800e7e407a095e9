"""Repeats attach_tokenizer's check of the token ids on the texts that are validated."""

import json
from pathlib import Path

from engine import Context, Gate
from steps.artifacts import OnnxModel
from steps.text.check import first_difference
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
