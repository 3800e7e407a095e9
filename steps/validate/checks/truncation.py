"""Counts the user's rows that the model sees only a part of."""

from engine import Context, StepError
from steps.validate.checks.gates import at_most
from steps.validate.suite import Suite


def check_suite_truncation(suite: Suite, limit: float | None, context: Context) -> None:
    if not (suite.texts and suite.batcher and suite.is_users):
        if limit is not None:
            hint = "Set data to a file of your texts, or remove max_truncated."
            raise StepError("max_truncated needs your own texts to count", hint=hint, option="max_truncated")
        return
    # A line of the file is several rows if it is a pair to embed, or a text that gets several prompts.
    places = list(map(suite.place, range(len(suite.texts.texts))))
    cut = dict.fromkeys(places[row] for row in suite.batcher.cut_rows(suite.texts))
    check_truncation(list(cut), len(set(places)), suite.batcher.max_length, limit, context)


def check_truncation(
    cut: list[str], rows: int, max_length: int, limit: float | None, context: Context
) -> None:
    """`cut` has the place of each row that is."""
    share = len(cut) / rows
    figures = {"share": share, "rows": len(cut), "of": rows, "max_length": max_length}
    context.findings.details["truncated"] = figures
    if cut:
        context.note(
            f"{len(cut)} of {rows} rows ({share:.1%}) are cut at {max_length} tokens, first {cut[0]}."
        )
    if limit is not None:
        hint = "In attach_tokenizer, raise max_length if the model takes more, or set stride."
        context.findings.gates.append(at_most("share of rows cut", share, limit, "max_truncated", hint))
