"""One score for a query and a document: a cross-encoder's, or a language model's yes against its no."""

from pydantic import BaseModel, NonNegativeInt

from engine import StepError
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.store import read_remarks
from steps.files.text_files import typed
from steps.model.encoder import Channel, Linear, Pool, Stages
from steps.model.tensor import Array, Tensor
from steps.tasks.parts.decisions import Decider, Evidence
from steps.tasks.parts.scores import of_numbers
from steps.tasks.parts.sentence import refuse_modules, torch_activation
from steps.tasks.parts.task import Head, HeadOptions, Task
from steps.text import load_tokenizer
from steps.text.keys import OF_A_HEAD, refuse_other_embeddings

_AS_LOGITS = "Export with `task: text-classification`, which gives the logits."


class _LogitScore(BaseModel, extra="forbid"):
    true_token_id: NonNegativeInt
    false_token_id: NonNegativeInt | None = None
    module_input_name: str = "causal_logits"


def _head(checkpoint: OpenCheckpoint, _options: HeadOptions) -> Head:
    contents = checkpoint.contents
    refuse_other_embeddings(checkpoint.folder / "tokenizer", _AS_LOGITS, OF_A_HEAD)
    has_module = [module.kind for module in contents.sentence_modules[:1]] == ["LogitScore"]
    refuse_modules(contents.sentence_modules[has_module:], "of a reranker comes at most a LogitScore")
    if has_module or checkpoint.config.model_class.endswith("ForCausalLM"):
        logit, stated = _yes_against_no(checkpoint), contents.sentence_settings.activation
    else:
        logit, stated = _classifier(checkpoint), read_remarks(checkpoint.folder).activation
    path = stated if stated and "." in stated else f"torch.{stated or 'Sigmoid'}"
    return {"scores": (*logit, torch_activation(path, f"activation_fn is {path}", _AS_LOGITS), Channel(0))}


def _classifier(checkpoint: OpenCheckpoint) -> Stages:
    last = checkpoint.classifier("sequence_head")
    if last.width > 1:
        checkpoint.misfit = f"its classifier has {last.width} labels, and a score is one number"
    return *checkpoint.family.pooled(checkpoint), last


def _yes_against_no(checkpoint: OpenCheckpoint) -> Stages:
    """Of all the next token's logits, only the difference of two is computed."""
    table, answers = checkpoint.output_table(), _answer_ids(checkpoint)
    if checkpoint.has("word_head.transform.weight") or checkpoint.config.values.get(
        "final_logit_softcapping"
    ):
        checkpoint.misfit = "its logits are more than a product with its output table"
    if max(answers) >= table.shape[0]:
        raise StepError(
            f"the LogitScore module names the token {max(answers)}, but the model has {table.shape[0]}",
            hint="Check that the module is this model's.",
        )

    def difference() -> Array:
        yes, *no = table.read()[answers]
        column: Array = (yes - sum(no))[:, None]
        return column

    return Pool(("lasttoken",)), Linear("score", Tensor("score", (table.shape[1], 1), difference), None)


def _answer_ids(checkpoint: OpenCheckpoint) -> list[int]:
    for module in checkpoint.contents.sentence_modules:
        stated = typed(_LogitScore, module.config, "the LogitScore module")
        return [index for index in (stated.true_token_id, stated.false_token_id) if index is not None]
    ids = load_tokenizer(checkpoint.folder / "tokenizer").ids
    if not {"yes", "no"} <= ids.keys():
        raise StepError(
            'the model is to answer "yes" or "no", but its tokenizer lacks those tokens',
            hint="Save it with sentence-transformers, with a LogitScore module that names its own two.",
        )
    return [ids["yes"], ids["no"]]


def _decider(evidence: Evidence) -> Decider | None:
    outputs = evidence.outputs("scores")
    if not outputs:
        return None
    return Decider("rank correlation", "rank", outputs, lambda score: score.reshape(1, 1), width=1)


TASK = Task(
    head=_head,
    claims=lambda contents: contents.has_module("LogitScore"),
    is_specialised=True,
    extends="text-classification",
    outputs=("scores",),
    hub_tag="text-ranking",
    always_pairs=True,
    takes_pairs=lambda _info: True,
    own_limits=lambda source: {"sentence_bert_config.json": source.sentence_max_length},
    decode=lambda _, row: {"score": row.outputs["scores"].item()},
    show=lambda _, answer: [f"score {answer['score']:.3f}"],
    decider=_decider,
    metrics=lambda data: of_numbers(data, lambda row: row[data.info.outputs[0].name].item()),
)
