"""Settles what the options leave open, and refuses a tokenizer that does not fit the model."""

from collections.abc import Iterator

from engine import Context, StepError
from steps.artifacts import WINDOWS, ModelInfo, TensorSpec, TextInput
from steps.attach_tokenizer.options import AttachTokenizerOptions
from steps.tasks import task_named
from steps.text import feeds
from steps.text.class_defaults import check_algorithm
from steps.text.source import SPARE_ROWS, SourceTokenizer


def text_input(
    info: ModelInfo, source: SourceTokenizer, options: AttachTokenizerOptions, context: Context
) -> TextInput:
    _check_fit(info, source, options)
    for doubt in _doubts(info, source, options):
        context.note(doubt)
    max_length = _max_length(info, source, options, context)
    _check_stride(max_length, source, options)
    return TextInput(
        max_length=max_length,
        pairs=options.pairs,
        special_tokens={str(role): token for role, token in options.special_tokens.items()},
        stride=options.stride,
        exposed=list(_exposed(info, options)),
    )


def _exposed(info: ModelInfo, options: AttachTokenizerOptions) -> Iterator[TensorSpec]:
    def spec(role: str, *shape: int | str, dtype: str = "int64") -> TensorSpec:
        return TensorSpec(name=role, dtype=dtype, shape=list(shape), role=role)

    rows = "batch" if options.stride is None else WINDOWS
    if task_named(info.task).by_token if options.expose_tokens is None else options.expose_tokens:
        yield from (spec(role, rows, "sequence") for role in ("input_ids", "attention_mask"))
        if options.pairs or "token_type_ids" in map(feeds.role_of, info.inputs):
            yield spec("token_type_ids", rows, "sequence")
    if options.offsets:
        yield spec("offsets", rows, "sequence", 2)
    if options.stride is not None:
        yield spec("text_index", rows)
    if options.expose_truncated:
        yield spec("truncated", "batch", dtype="bool")


def _check_stride(max_length: int, source: SourceTokenizer, options: AttachTokenizerOptions) -> None:
    # A window must hold a new token, and a pair's one of the first text too.
    most = max_length - source.special_count(options.pairs) - (2 if options.pairs else 1)
    if options.stride is not None and options.stride > most:
        raise StepError(
            f"stride is {options.stride}, so a window of {max_length} tokens would hold nothing new",
            hint=f"It is the windows' overlap. Set it to {most} or less, such as {most // 4}.",
            option="stride",
        )


def _doubts(info: ModelInfo, source: SourceTokenizer, options: AttachTokenizerOptions) -> Iterator[str]:
    """What is likely a mistake. `validate` cannot find these, since it feeds the source the same tokens."""
    if task_named(info.task).asks_questions and not options.pairs:
        yield f"{info.task} models read a question and a passage: `pairs: true` adds the second input"
    # Qwen's and GPT-2's have none.
    if not source.special_count(options.pairs) and source.spec["model"]["type"] != "BPE":
        yield "the tokenizer adds no special tokens, such as [CLS]: tokenizer.json has no template"
    rows = info.encoder.vocab_size or 0
    if rows - source.vocab_size > SPARE_ROWS:
        yield (
            f"the tokenizer has {source.vocab_size} tokens, but the model's embedding has {rows} rows: "
            "check that it is this model's, and that its file is whole"
        )
    uses_types = source.feeds_types and any(part["type_id"] for part in source.template(options.pairs))
    has_types = (info.encoder.type_vocab_size or 0) > 1
    if uses_types and has_types and "token_type_ids" not in map(feeds.role_of, info.inputs):
        yield (
            "the model has token types but no token_type_ids input, so both texts get type 0: "
            "unless it was trained so, export it with that input"
        )


def _max_length(
    info: ModelInfo, source: SourceTokenizer, options: AttachTokenizerOptions, context: Context
) -> int:
    length = options.max_length
    if length is None:
        limits = task_named(info.task).text_limits(info, source)
        if not limits:
            raise StepError(
                "neither the model nor its tokenizer says how many tokens it takes",
                hint="Set `max_length`; it is 512 for most BERT and ERNIE models.",
            )
        origin = min(limits, key=limits.__getitem__)
        length = limits[origin]
        context.note(f"texts are cut at {length} tokens, from {origin}")
    for origin, limit in feeds.length_limits(info).items():
        if length > limit:
            raise StepError(
                f"max_length is {length}, but {origin} holds {limit} tokens",
                hint=f"Set it to {limit} or less, or leave it out.",
                option="max_length",
            )
    least = source.special_count(options.pairs) + (2 if options.pairs else 1)
    if length < least:
        raise StepError(
            f"max_length is {length}, which leaves no room for text beside the special tokens",
            hint=f"Set it to {least} or more.",
            option="max_length",
        )
    return length


def _check_fit(info: ModelInfo, source: SourceTokenizer, options: AttachTokenizerOptions) -> None:
    # Its tokenizer.json does not show this: the class puts jieba in as it loads the file.
    name = source.class_name or ("RoFormerTokenizer" if info.encoder.family == "roformer" else "")
    if name.startswith("RoFormerTokenizer"):
        raise StepError(
            f"the graph cannot reproduce {name}, which finds Chinese words with jieba",
            hint="Leave attach_tokenizer out and tokenize in the application. If the model was trained on "
            'single characters, set "tokenizer_class" to "BertTokenizer" in tokenizer_config.json.',
        )
    check_algorithm(source, info.encoder.family)
    feeds.check_token_inputs(info)
    for spec in info.inputs:
        if isinstance(spec.shape[0], int):
            raise StepError(
                f'the model\'s input "{spec.name}" takes only batches of {spec.shape[0]}',
                hint="Export the model with a free batch axis.",
            )
    rows = info.encoder.vocab_size
    if rows and source.vocab_size > rows:
        raise StepError(
            f"the tokenizer has ids up to {source.vocab_size - 1}, but the model's embedding has {rows} rows",
            hint="Use the tokenizer that the model was trained with.",
            option="tokenizer" if options.tokenizer else None,
        )
    pad_id = info.encoder.pad_id
    if pad_id not in (None, source.pad_id) and "attention_mask" not in map(feeds.role_of, info.inputs):
        raise StepError(
            f"the tokenizer pads with the id {source.pad_id}, "
            f"but the model takes no mask and its pad id is {pad_id}",
            hint="It would read the padding as text. Export it with attention_mask, "
            "or name its pad_token in `special_tokens`.",
        )
    template, types = source.template(options.pairs), info.encoder.type_vocab_size
    if sorted(part["seq"] for part in template if "seq" in part) != (["A", "B"] if options.pairs else ["A"]):
        raise StepError(
            "the template in tokenizer.json does not hold each text once", hint="Correct its post_processor."
        )
    highest = max(part["type_id"] for part in template)
    if (
        source.feeds_types
        and types
        and highest >= types
        and "token_type_ids" in map(feeds.role_of, info.inputs)
    ):
        raise StepError(
            f"the tokenizer gives the token type {highest}, but the model's types end at {types - 1}",
            hint="This model was not trained on pairs from this tokenizer.",
            option="pairs" if options.pairs else None,
        )
