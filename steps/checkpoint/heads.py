"""Each task's outputs, from the encoder's token vectors."""

import paddle

from steps.checkpoint import Pooling
from steps.checkpoint.families import Family
from steps.checkpoint.operations import ACTIVATE, Tensor, Weights, layer_norm, linear
from steps.checkpoint.plan import ModelPlan
from steps.checkpoint.sentence import SentenceHead


def run_head(hidden: Tensor, mask: Tensor, weights: Weights, plan: ModelPlan, family: Family) -> list[Tensor]:
    """`hidden` is [batch, sequence, width], and `mask` is 1.0 for each real token."""
    arithmetic = plan.arithmetic

    def first_token() -> Tensor:
        activation = family.pre_classifier_activation if plan.head[0] == "pre_classifier" else None
        return ACTIVATE[activation or arithmetic.pooler_activation](
            linear(hidden[:, 0], weights, plan.head[0])
        )

    if plan.sentence:
        return [_embed_sentence(hidden, mask, weights, plan.sentence)]
    match plan.task:
        case "text-classification":
            return [linear(first_token(), weights, plan.head[-1])]
        case "token-classification":
            return [linear(hidden, weights, plan.head[-1])]
        case "question-answering":
            logits = linear(hidden, weights, plan.head[-1])
            return [logits[:, :, 0], logits[:, :, 1]]
        case "information-extraction":
            ends = (linear(hidden, weights, name).squeeze(2) for name in ("start_head", "end_head"))
            return [paddle.nn.functional.sigmoid(logits) for logits in ends]
        case "fill-mask":
            activate = ACTIVATE[family.word_head_activation or arithmetic.activation]
            words = activate(linear(hidden, weights, "word_head.transform"))
            words = layer_norm(words, weights, "word_head.norm", arithmetic.epsilon)
            decoder = weights["decoder" if "decoder" in weights else "words"]
            return [paddle.add(paddle.matmul(words, decoder, transpose_y=True), weights["word_head.bias"])]
    return [hidden, first_token()] if plan.head else [hidden]


def _embed_sentence(hidden: Tensor, mask: Tensor, weights: Weights, head: SentenceHead) -> Tensor:
    pooled = [_pool(hidden, mask, mode) for mode in head.pooling]
    vector = pooled[0] if len(pooled) == 1 else paddle.concat(pooled, axis=1)
    for number, activation in enumerate(head.dense):
        vector = ACTIVATE[activation](linear(vector, weights, f"dense.{number}"))
    if head.truncate == "before normalizing":
        vector = vector[:, : head.width]
    if head.normalize:
        vector = vector / (vector * vector).sum(axis=1, keepdim=True).sqrt().clip(min=1e-12)
    return vector[:, : head.width] if head.truncate == "after normalizing" else vector


def _pool(hidden: Tensor, mask: Tensor, mode: Pooling) -> Tensor:
    if mode == "cls":
        return hidden[:, 0]
    if mode == "max":
        real = mask.unsqueeze(2)
        return (hidden * real + (real - 1) * 1e9).max(axis=1)
    share = mask
    if mode == "weightedmean":
        share = mask * paddle.ones_like(mask).cumsum(axis=1)
    elif mode == "lasttoken":
        share = mask * (mask.cumsum(axis=1) == mask.sum(axis=1, keepdim=True)).astype("float32")
    total = share.sum(axis=1, keepdim=True).clip(min=1e-9)
    return (hidden * share.unsqueeze(2)).sum(axis=1) / (
        total.sqrt() if mode == "mean_sqrt_len_tokens" else total
    )
