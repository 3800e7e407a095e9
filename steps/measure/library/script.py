"""Runs in the user's interpreter, which may be an old one, and so imports nothing of ours.

With no argument it prints its libraries' versions. Given a job, it loads that model, and for each line of
its input answers `asked.npz` with `answer.npz`. Each reply is a line of JSON: null, or what went wrong.
"""

from __future__ import annotations

import json
import os
import sys
import zlib  # noqa: F401  With Paddle 2.6, a later first import of zlib crashes.
from importlib import import_module, metadata, util
from typing import Any

LIBRARIES = ("transformers", "sentence-transformers", "torch", "paddlenlp", "paddlepaddle", "tokenizers")
TOKENS = ("input_ids", "attention_mask", "token_type_ids")


def versions() -> dict[str, str]:
    found: dict[str, str] = {}
    for name in (*LIBRARIES, "paddlepaddle-gpu"):
        for distribution in metadata.distributions(name=name):
            found.setdefault(name, distribution.version)
    return found


def adapted(job: Any, model: Any) -> Any:
    """PEFT puts the adapter's layers into `model` itself. They stay unmerged."""
    if job["adapter"]:
        import_module("peft").PeftModel.from_pretrained(model, job["adapter"])
    return model.eval()


def transformers(job: Any) -> Any:
    library, torch = import_module("transformers"), import_module("torch")
    safely = {"trust_remote_code": False, "local_files_only": True}
    model_class = getattr(library, "AutoModel" + job["class"].replace("Model", ""))
    if (
        job["class"] == "Model"
        and library.AutoConfig.from_pretrained(job["encoder"], **safely).model_type == "t5"
    ):
        model_class = library.T5EncoderModel
    head = (
        {"num_labels": job["labels"], "ignore_mismatched_sizes": True}
        if job["adapter"] and job["labels"]
        else {}
    )
    model = adapted(
        job, model_class.from_pretrained(job["encoder"], torch_dtype=torch.float32, **head, **safely)
    )
    tokenizer = job["max_length"] and library.AutoTokenizer.from_pretrained(job["encoder"], **safely)

    def run(feeds: Any) -> Any:
        with torch.no_grad():
            result = model(**{name: torch.tensor(feed) for name, feed in feeds.items()}, return_dict=True)
        return pooled(job, {name: result[name].numpy() for name in job["outputs"] if name in result}, feeds)

    return lambda *texts: tokenized(job, tokenizer, *texts), run


def from_texts(job: Any) -> Any:
    """The tasks that the library does in one call. It shows no tokens."""
    library, torch = import_module("sentence_transformers"), import_module("torch")
    name = {"reranking": "CrossEncoder", "sparse-embedding": "SparseEncoder"}.get(
        job["task"], "MultiVectorEncoder"
    )
    is_pylates = job["side"] and job["side"]["marker"] and util.find_spec("pylate")
    model_class = import_module("pylate.models").ColBERT if is_pylates else getattr(library, name)
    length = {"max_length": job["max_length"]} if name == "CrossEncoder" else {}
    model = model_class(
        job["root"],
        device="cpu",
        trust_remote_code=False,
        model_kwargs={"torch_dtype": torch.float32},
        **length,
    )
    adapted(job, model.model if length else model[0].auto_model)
    asked: Any = []

    def tokenize(texts: Any, pairs: Any) -> Any:
        asked[:] = paired(texts, pairs)
        return {}

    def run(_feeds: Any) -> Any:
        if length:
            return {
                "scores": model.predict(
                    asked, **({"prompt": job["prompt"]} if hasattr(model, "prompts") else {})
                )
            }
        if not job["side"]:
            model.max_seq_length = job["max_length"]
            return {"embedding": model.encode(asked, prompt=job["prompt"]).to_dense().numpy()}
        side = job["side"]["name"]
        setattr(model if is_pylates else model[0], f"{side}_length", job["max_length"])
        if is_pylates:
            rows = model.encode(asked, prompt=job["prompt"], is_query=side == "query")
        else:
            rows = getattr(model, f"encode_{side}")(asked)
        return {f"row{number}": import_module("numpy").asarray(row) for number, row in enumerate(rows)}

    return tokenize, run


def sentence_transformers(job: Any) -> Any:
    if job["task"]:
        return from_texts(job)
    library, torch = import_module("sentence_transformers"), import_module("torch")
    model = library.SentenceTransformer(
        job["root"], device="cpu", trust_remote_code=False, model_kwargs={"torch_dtype": torch.float32}
    ).eval()
    adapted(job, model[0].auto_model)
    if job["max_length"]:
        model.max_seq_length, model.tokenizer.padding_side = job["max_length"], "right"
    if job["pooling"]:
        model[1] = type(model[1])(model[0].auto_model.config.hidden_size, pooling_mode=job["pooling"])
    if job["normalize"] is not None and type(model[-1]).__name__ == "Normalize":
        del model[-1]
    model.truncate_dim = job["truncate_dim"] or getattr(model, "truncate_dim", None)
    asked: Any = []

    def tokenize(texts: Any, pairs: Any) -> Any:
        asked[:] = paired(texts, pairs)
        if job["is_worded"]:
            return {}
        features = model.tokenize(paired([job["prompt"] + text for text in texts], pairs))
        return {name: features[name].numpy() for name in TOKENS if name in features}

    def run(feeds: Any) -> Any:
        if job["prompt"] or job["is_worded"]:  # Only so does the library treat them as its own.
            vectors = model.encode(asked, prompt=job["prompt"], convert_to_tensor=True)
        else:
            features = {name: torch.tensor(feed) for name, feed in feeds.items() if name in TOKENS}
            with torch.no_grad():
                for module in model:
                    features = module(features)
                    if "output_mask" in feeds:
                        features["attention_mask"] = torch.tensor(feeds["output_mask"])
            vectors = features["sentence_embedding"][:, : model.truncate_dim]
        if job["setfit"]:
            return {
                "logits": classified(
                    job, torch.nn.functional.normalize(vectors) if job["setfit"]["normalize"] else vectors
                )
            }
        return {
            "embedding": (torch.nn.functional.normalize(vectors) if job["normalize"] else vectors).numpy()
        }

    return tokenize, run


def classified(job: Any, vectors: Any) -> Any:
    """`load` has found nothing but a logistic regression in this pickle."""
    numpy, head = import_module("numpy"), import_module("joblib").load(f"{job['root']}/model_head.pkl")
    scores = head.decision_function(vectors.numpy())
    if scores.ndim == 1:
        return numpy.log(head.predict_proba(vectors.numpy()))
    return -numpy.logaddexp(0, -scores) if job["setfit"]["shares_sigmoids"] else scores


def paddlenlp(job: Any) -> Any:
    library, paddle = import_module("paddlenlp.transformers"), import_module("paddle")
    paddle.set_device("cpu")
    model_class = getattr(library, "AutoModel" + job["class"].replace("Model", ""), None)
    if model_class is None:  # A head without an automatic class, such as UIE. The config names it.
        model_class = getattr(library, library.AutoConfig.from_pretrained(job["encoder"]).architectures[0])
    model = model_class.from_pretrained(job["encoder"], dtype="float32")
    model.eval()
    tokenizer = job["max_length"] and library.AutoTokenizer.from_pretrained(job["encoder"])

    def run(feeds: Any) -> Any:
        with paddle.no_grad():
            result = model(**{name: paddle.to_tensor(feed) for name, feed in feeds.items()})
        result = result if isinstance(result, (tuple, list)) else [result]
        return pooled(job, {name: result[place].numpy() for place, name in enumerate(job["outputs"])}, feeds)

    return lambda *texts: tokenized(job, tokenizer, *texts), run


def paired(texts: Any, pairs: Any) -> Any:
    return [(text, pairs[row]) for row, text in enumerate(texts)] if pairs else texts


def tokenized(job: Any, tokenizer: Any, texts: Any, pairs: Any) -> Any:
    tokenizer.padding_side = "right"
    return tokenizer(
        [job["prompt"] + text for text in texts],
        pairs,
        padding=True,
        truncation=True,
        max_length=job["max_length"],
        return_attention_mask=True,
        # None leaves it to the tokenizer, as some never give the model types.
        return_token_type_ids=None if "token_type_ids" in job["inputs"] else False,
        return_tensors="np",
    )


def pooled(job: Any, outputs: Any, feeds: Any) -> Any:
    """An embedding that the recipe asks of a checkpoint that has no pooling of its own."""
    if not job["pooling"]:
        return outputs
    numpy, vectors = import_module("numpy"), []
    for row, states in enumerate(outputs["last_hidden_state"]):
        real = states[feeds["attention_mask"][row] != 0]
        vector = states[0] if job["pooling"] == "cls" else getattr(real, job["pooling"])(axis=0)
        vector = vector[: job["truncate_dim"]]
        vectors.append(vector / numpy.linalg.norm(vector) if job["normalize"] else vector)
    return {"embedding": numpy.stack(vectors)}


def answer(job: Any, tokenize: Any, run: Any, texts: Any) -> None:
    numpy = import_module("numpy")
    with numpy.load("asked.npz") as asked:
        feeds = dict(tokenize(texts["text"], texts.get("text_pair")) if texts else asked)
    feeds = {name: feed for name, feed in feeds.items() if name in (*job["inputs"], "attention_mask")}
    numpy.savez("answer.npz", **feeds, **run(feeds))


def serve(job: Any) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Libraries print.
    openers = {each.__name__: each for each in (transformers, sentence_transformers, paddlenlp)}
    try:
        tokenize, run = openers[job["library"].replace("-", "_")](job)
        print("null", file=replies)
        for line in sys.stdin:
            answer(job, tokenize, run, json.loads(line))
            print("null", file=replies)
    except Exception as error:
        print(json.dumps(f"{type(error).__name__}: {error}"), file=replies)


if __name__ == "__main__":
    del sys.path[0]  # The files beside this one must not hide a library's.
    if sys.argv[1:]:
        serve(json.loads(sys.argv[1]))
    else:
        print(json.dumps(versions()))
