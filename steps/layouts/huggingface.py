"""A hub repository's folder, for sentence-transformers, Optimum, transformers.js, fastembed and others."""

from engine import Json
from steps.checkpoint.store import read_contents
from steps.files.text_files import read_json
from steps.layouts.parts.graph import TOKEN_VECTORS, Graph, consumer_graph, embedding_width
from steps.layouts.parts.layout import Consumer, Job, Layout, Written, write_json
from steps.layouts.parts.replay import replay
from steps.layouts.parts.tokenizer import TOKENIZER, TextSetup, text_setup, write_tokenizer
from steps.layouts.parts.transformers_files import gives_types_in_javascript, model_config, tokenizer_config
from steps.model_card import IN_THE_RELEASE
from steps.onnx.files import save
from steps.samples import takes_pairs

_GRAPH = "onnx/model.onnx"
_POOLING = "1_Pooling/config.json"
_CLASS_ENDINGS = {
    "sentence-embedding": "Model",
    "feature-extraction": "Model",
    "text-classification": "ForSequenceClassification",
    "reranking": "ForSequenceClassification",
    "token-classification": "ForTokenClassification",
    "question-answering": "ForQuestionAnswering",
    "fill-mask": "ForMaskedLM",
}
_NEEDED_OUTPUTS = {
    "feature-extraction": {"last_hidden_state"},
    "question-answering": {"start_logits", "end_logits"},
}


def _write(job: Job) -> Written:
    info, ending = job.model.info, _class_ending(job)
    setup = text_setup(job)
    graph = consumer_graph(job, setup, applies_sigmoid=True)
    written = write_tokenizer(job, setup, job.out)
    settings = tokenizer_config(job, setup, written, graph.input_names)
    write_json(job.out / "tokenizer_config.json", settings)
    data = save(graph.model, job.out / _GRAPH, data_name="model.onnx_data")
    # transformers.js takes a `dtype` for the end of a file's name, and fp32 for none.
    javascript = {"dtype": "fp32", "use_external_data_format": data is not None}
    config = model_config(job, ending, setup.source.pad_id, graph.activation) | {
        "transformers.js_config": javascript
    }
    write_json(job.out / "config.json", config)

    card = []
    if info.task == "sentence-embedding":
        _write_modules(job, setup)
        write_json(job.out / "config_sentence_transformers.json", _sentence_settings(job, setup))
        card += [_describe_vectors(job, graph), _sentence_snippet("SentenceTransformer")]
    elif takes_pairs(info) and ending == "ForSequenceClassification":
        card += ["The score is the sigmoid of `logits`."] * (graph.activation == "Sigmoid")
        card.append(_sentence_snippet("CrossEncoder"))
    else:
        card.append(_optimum_snippet("ForFeatureExtraction" if ending == "Model" else ending))
    if (
        takes_pairs(info)
        and "token_type_ids" in graph.input_names
        and not gives_types_in_javascript(settings)
    ):
        card.append("In transformers.js, call the tokenizer with `return_token_type_ids: true`.")
        job.note(
            "transformers.js feeds this model's pairs no token types, unless `return_token_type_ids` is set"
        )
    return Written(setup.facts | {"repeats_embedding": graph.repeats_embedding}, card)


def _class_ending(job: Job) -> str:
    info = job.model.info
    if info.reference.get("kind") != "encoder":
        raise job.refuse(
            "needs an encoder checkpoint's config, and this model was loaded as a graph or as your own layer",
            "Load the checkpoint instead, or use `layout: triton`.",
        )
    if info.task not in _CLASS_ENDINGS:
        raise job.refuse(
            f"does not take {info.task} models, whose head its consumers would drop or misread",
            f"Use `layout: triton`. This layout takes {', '.join(_CLASS_ENDINGS)}.",
        )
    if missing := sorted(_NEEDED_OUTPUTS.get(info.task, set()) - {spec.role for spec in info.outputs}):
        raise job.refuse(f"needs the output {missing[0]}", "Remove `outputs` from export.")
    return _CLASS_ENDINGS[info.task]


def _write_modules(job: Job, setup: TextSetup) -> None:
    """In sentence-transformers' oldest spelling, which all of its versions and its imitators read."""
    info = job.model.info
    paths = {"Transformer": "", "Pooling": "1_Pooling"} | (
        {"Normalize": "2_Normalize"} if info.normalize else {}
    )
    modules = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (kind, path) in enumerate(paths.items())
    ]
    pooling = {
        "word_embedding_dimension": embedding_width(info),
        "pooling_mode_cls_token": False,
        "pooling_mode_mean_tokens": True,
        "pooling_mode_max_tokens": False,
        "pooling_mode_mean_sqrt_len_tokens": False,
    }
    write_json(job.out / "modules.json", modules)
    write_json(job.out / _POOLING, pooling)
    write_json(
        job.out / "sentence_bert_config.json", {"max_seq_length": setup.max_length, "do_lower_case": False}
    )


def _sentence_settings(job: Job, setup: TextSetup) -> Json:
    """No prompt is the default, since only sentence-transformers would add it."""
    info = job.model.info
    prompts = {name: prompt for name, prompt in info.prompts.items() if prompt}
    if prompts and (setup.source.prompt or any(spec.role == "output_mask" for spec in info.inputs)):
        reason = "adds its own" if setup.source.prompt else "would pool them, which the source does not"
        job.note(
            f"the package {reason}, so it lacks the prompts {', '.join(prompts)}: make a package for each"
        )
        prompts = {}
    similarity = read_contents(job.model.source_folder).sentence_settings.similarity
    return {"prompts": prompts, "default_prompt_name": None, "similarity_fn_name": similarity}


def _describe_vectors(job: Job, graph: Graph) -> str:
    if graph.repeats_embedding:
        job.note(f"the whole head is in the graph, so {TOKEN_VECTORS} holds the embedding at every token")
        return f"`{TOKEN_VECTORS}` holds the finished embedding at every token, and no token's own vector."
    scaled = ", scaled so that their mean has unit length" if job.model.info.normalize else ""
    return (
        f"`{TOKEN_VECTORS}` holds the tokens' vectors{scaled}. Where you choose the pooling, choose the mean."
    )


def _sentence_snippet(kind: str) -> str:
    return (
        f"```python\n{IN_THE_RELEASE}\nfrom sentence_transformers import {kind}\n\n"
        f'model = {kind}("{{stem}}", backend="onnx")\n```'
    )


def _optimum_snippet(ending: str) -> str:
    return (
        f"```python\n{IN_THE_RELEASE}\nfrom optimum.onnxruntime import ORTModel{ending}\n\n"
        f'model = ORTModel{ending}.from_pretrained("{{stem}}", subfolder="onnx")\n```'
    )


def _open(job: Job) -> Consumer:
    """With no normalising, which some consumers leave to their callers."""
    folder = job.out
    fed = read_json(folder / "tokenizer_config.json")["model_input_names"]
    pools = (folder / _POOLING).is_file() and read_json(folder / _POOLING)["pooling_mode_mean_tokens"]
    section = read_json(folder / "config.json").get("sentence_transformers", {})
    sigmoid = section.get("activation_fn", "Sigmoid").endswith("Sigmoid")
    return replay(folder / _GRAPH, folder / TOKENIZER, fed, pools=pools, sigmoid=sigmoid)


LAYOUT = Layout(write=_write, open=_open, tokenizes=True, options={})
