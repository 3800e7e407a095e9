"""The step's work, in order."""

import shutil
from importlib.metadata import version

from engine import Context, StepError, link
from steps.artifacts import OnnxModel
from steps.attach_tokenizer.options import AttachTokenizerOptions
from steps.attach_tokenizer.prompt import check_room, choose_prompt
from steps.attach_tokenizer.replacement import difference, own_tokenizer
from steps.attach_tokenizer.settings import text_input
from steps.attach_tokenizer.spare_rows import refuse_cut_vocabulary
from steps.attach_tokenizer.wording import template_of, with_task
from steps.onnx import store
from steps.text import check, load_tokenizer
from steps.text.files import replace_tokenizer, tokenizer_files
from steps.text.graph.build import build_graph
from steps.text.hard_texts import hard_texts
from steps.text.setup import set_up


def attach(model: OnnxModel, options: AttachTokenizerOptions, context: Context) -> OnnxModel:
    files = model.tokenizer_folder
    if options.tokenizer:
        files = context.scratch / "tokenizer"
        kept, other = tokenizer_files(model.tokenizer_folder), tokenizer_files(options.tokenizer)
        replace_tokenizer(kept, other, options.tokenizer, files, context.note)
    source = load_tokenizer(files, {str(role): token for role, token in options.special_tokens.items()})
    for note in source.notes:
        context.note(note)
    own = own_tokenizer(model, source, context) if options.tokenizer or options.special_tokens else None
    refuse_cut_vocabulary(model, source, own, "tokenizer" if options.tokenizer else None)
    options, side = with_task(model.info, options, context.note)
    prompts = choose_prompt(model.info, options)
    template = template_of(model.info, files, prompts.added, options)
    text = text_input(model.info, source, options, context)
    text = text.model_copy(update={"prompt": prompts.added, "template": template, "side": side})

    # First, so that the library has its say on faulty files before the graph is built from them.
    texts = hard_texts(source, text.max_length)
    if own and (moved := difference(model, own, source, text)):
        context.note(moved)
    source = set_up(source, text)
    check_room(source, text)
    if template:
        context.note(f"the model words each row as {'...'.join(template)!r}")
    elif text.prompt:
        context.note(
            f"the model puts {text.prompt!r} before {'the first text' if text.pairs else 'every text'}"
        )
    context.progress("building the tokenizer's graph")
    graph = build_graph(source, model.info, text)
    result = store.with_tokenizer(
        model, graph, context.out, text=text, prompt=prompts.by_caller, step="attach_tokenizer"
    )
    if options.tokenizer:
        shutil.rmtree(result.tokenizer_folder, ignore_errors=True)
        link(files, result.tokenizer_folder)

    context.progress("checking it against the source")
    if wrong := check.compare(result, source, texts, texts[::-1] if text.pairs else None):
        raise StepError(
            f"the graph does not tokenize as the source does: {wrong}",
            hint="This tokenizer has a setting that the graph does not reproduce. "
            "Leave attach_tokenizer out and tokenize in the application.",
        )

    family = source.spec["model"]["type"]
    context.findings.summary = (
        f"{family}, {'pairs of ' * text.pairs}up to {text.max_length} tokens, ids exact"
    )
    context.findings.details = {
        "family": family,
        "vocab_size": source.vocab_size,
        "max_length": text.max_length,
        "pairs": text.pairs,
        "prompt": text.prompt,
        "stride": text.stride,
        "pad_id": source.pad_id,
        "template": source.template(text.pairs),
        "exposed": [spec.name for spec in text.exposed],
        "texts_checked": len(texts),
        "reference": f"tokenizers {version('tokenizers')}",
        "graph_bytes": result.tokenizer_graph_path.stat().st_size,
    }
    return result
