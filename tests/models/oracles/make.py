"""Writes what transformers and sentence-transformers answer for the hub models, on model-written texts.

Run it with torch 2.13, transformers 4.57 and sentence-transformers 5.7 installed. Names select models.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from sentence_transformers import SentenceTransformer

TEXTS = [
    "Maria Okafor moved from Lagos to Berlin in 2019 to work for Siemens.",
    "The film drags, and its ending is a muddle.",
    "Ça coûte 12,50 € – 便宜吗?",
    # Long enough for every bucket of MPNet's position bias.
    " ".join(f"On day {day} the river rose again and the ferry stayed at its mooring." for day in range(10)),
]
QUESTIONS = ["Where did Maria move?", "Is the film good?", "How much is it?", "What stayed at its mooring?"]
MOST_COLUMNS = 24
# Shorter than ModernBERT's window, and of about 300 and 1,100 tokens.
LONG_TEXTS = [
    TEXTS[0],
    " ".join(f"Crate {crate} held {crate * 7} pears, and nobody came to collect it." for crate in range(20)),
    " ".join(f"{QUESTIONS[day % 4]} On day {day}, I wrote:  {TEXTS[day % 3]}" for day in range(35)),
]

# The name of a recipe: its model, the class that runs it, and whether it takes pairs.
MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", SentenceTransformer, False),
    "mpnet": ("sentence-transformers/all-mpnet-base-v2", SentenceTransformer, False),
    "bert-base": ("google-bert/bert-base-uncased", hf.AutoModel, False),
    "distilbert-sst2": (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        hf.AutoModelForSequenceClassification,
        False,
    ),
    "distilbert-squad": (
        "distilbert/distilbert-base-cased-distilled-squad",
        hf.AutoModelForQuestionAnswering,
        True,
    ),
    "bert-ner": ("dslim/bert-base-NER", hf.AutoModelForTokenClassification, False),
    "ms-marco-reranker": ("cross-encoder/ms-marco-MiniLM-L6-v2", hf.AutoModelForSequenceClassification, True),
    "roberta-base": ("FacebookAI/roberta-base", hf.AutoModelForMaskedLM, False),
    "xlm-roberta-base": ("FacebookAI/xlm-roberta-base", hf.AutoModel, False),
    "modernbert-base": ("answerdotai/ModernBERT-base", hf.AutoModel, False),
}
# ERNIE's fluid code has its own LayerNorm epsilon, whichever weights it is given.
MODELS["bert-base-as-fluid"] = (*MODELS["bert-base"], {"layer_norm_eps": 1e-5})
MODELS["modernbert-base-tokens"] = (*MODELS["modernbert-base"], None, LONG_TEXTS)
# Their recipes export the mean of the tokens.
MEAN_POOLED = {"modernbert-base", "modernbert-base-tokens"}
EMBEDDERS = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", hf.AutoModel, "lasttoken"),
    "t5-small": ("google-t5/t5-small", hf.T5EncoderModel, "mean"),
}
HELD_OUT = Path(__file__).parents[3] / "steps/samples/texts/validation.txt"


def answers(source, runner, pairs, settings=None, rows=TEXTS, *, mean=False):
    texts = {"text": QUESTIONS, "text_pair": rows} if pairs else {"text": rows}
    tokens = hf.AutoTokenizer.from_pretrained(source)(**texts, padding=True, return_tensors="pt")
    arrays = texts | {name: tensor.numpy() for name, tensor in tokens.items()}
    if runner is SentenceTransformer:
        return arrays | {"embedding": SentenceTransformer(source, device="cpu").encode(rows)}
    with torch.no_grad():
        outputs = runner.from_pretrained(source, attn_implementation="eager", **settings or {})(**tokens)
    if mean:
        mask = tokens["attention_mask"][:, :, None]
        arrays["embedding"] = ((outputs.last_hidden_state * mask).sum(1) / mask.sum(1)).numpy()
    for name, tensor in outputs.items():
        output = tensor.numpy()
        if output.ndim == 3:  # Evenly spaced columns of the real tokens keep the file small.
            arrays["stride"] = -(-output.shape[2] // MOST_COLUMNS)
            output = output[:, :, :: arrays["stride"]] * arrays["attention_mask"][:, :, None].astype(
                "float32"
            )
        arrays[name] = output
    return arrays


def embeddings(source, runner, pooling):
    """Each text is run alone. None is among those that quantize calibrates on."""
    texts = [*TEXTS, *HELD_OUT.read_text("utf-8").splitlines()]
    tokenizer, model = (
        hf.AutoTokenizer.from_pretrained(source),
        runner.from_pretrained(source, dtype=torch.float32),
    )
    with torch.no_grad():
        states = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in texts]
    pooled = [each[-1] if pooling == "lasttoken" else each.mean(0) for each in states]
    return {
        "text": texts,
        "embedding": torch.stack(pooled).numpy(),
        **tokenizer(texts, padding=True, return_tensors="np"),
    }


for name in sys.argv[1:] or MODELS | EMBEDDERS:
    stored = (
        embeddings(*EMBEDDERS[name])
        if name in EMBEDDERS
        else answers(*MODELS[name], mean=name in MEAN_POOLED)
    )
    np.savez_compressed(Path(__file__).with_name(f"{name}.npz"), **stored)
