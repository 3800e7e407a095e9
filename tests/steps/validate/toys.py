"""Models that are one lookup table, so that a test knows their every answer and can bend any of them."""

import numpy as np
import onnx
import onnx_ir as ir

from engine.testing import run_step
from steps.load import load
from steps.onnx.store import derive, read_core
from steps.validate import validate
from tests.steps.export.support import FIXTURES

VOCABULARY = FIXTURES / "ernie2_fluid" / "vocab.txt"
IDS = {token: index for index, token in enumerate(VOCABULARY.read_text(encoding="utf-8").split())}

_LOOKUP = "tokens = Gather(table, input_ids)"
_SUM = f"""{_LOOKUP}
    two = Constant<value_ints=[2]>()
    one = Constant<value_ints=[1]>()
    real = Cast<to=1>(attention_mask)
    weights = Unsqueeze(real, two)
    masked = Mul(tokens, weights)
    total = ReduceSum<keepdims=0>(masked, one)"""
_ENDS = f"""{_LOOKUP}
    first = Constant<value_int=0>()
    second = Constant<value_int=1>()
    start_logits = Gather<axis=2>(tokens, first)
    end_logits = Gather<axis=2>(tokens, second)"""
_GRAPHS = {
    "sentence-embedding": ("float[batch, W] embedding", f"{_SUM} embedding = Identity(total)"),
    "text-classification": ("float[batch, W] logits", f"{_SUM} logits = Identity(total)"),
    "feature-extraction": (
        "float[batch, sequence, W] last_hidden_state",
        "last_hidden_state = Gather(table, input_ids)",
    ),
    "token-classification": ("float[batch, sequence, W] logits", "logits = Gather(table, input_ids)"),
    "fill-mask": ("float[batch, sequence, W] logits", "logits = Gather(table, input_ids)"),
    "question-answering": ("float[batch, sequence] start_logits, float[batch, sequence] end_logits", _ENDS),
    "information-extraction": (
        "float[batch, sequence] start_prob, float[batch, sequence] end_prob",
        f"{_ENDS} start_prob = Sigmoid(start_logits) end_prob = Sigmoid(end_logits)",
    ),
}


def noise(width, seed=0):
    return np.random.default_rng(seed).standard_normal((len(IDS), width)).astype(np.float32)


def table_of(width, **rows):
    table = np.zeros((len(IDS), width), np.float32)
    for token, row in rows.items():
        table[IDS[token]] = row
    return table


def graph(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> toy {text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return model


def lookup(task, table, edit=lambda text: text):
    outputs, body = _GRAPHS[task]
    inputs = "int64[batch, sequence] input_ids, int64[batch, sequence] attention_mask"
    return graph(
        edit(f"({inputs}) => ({outputs.replace('W', str(table.shape[1]))}) {{ {body} }}"), table=table
    )


class Bench:
    """Makes and validates models in one folder, so that they share memos as builds share a cache."""

    def __init__(self, folder):
        self.folder = folder

    def load(self, proto, **options):
        onnx.save(proto, self.folder / "toy.onnx")
        return run_step(load, self.folder, source=self.folder / "toy.onnx", **options).artifact

    def toy(self, task, table, labels=None, edit=lambda text: text, **known):
        model = self.load(lookup(task, table, edit), tokenizer=VOCABULARY)
        encoder = model.info.encoder.model_copy(update={"max_length": 128, "vocab_size": len(IDS)})
        info = model.info.model_copy(update={"task": task, "labels": labels, "encoder": encoder, **known})
        model.info_path.write_text(info.model_dump_json(), encoding="utf-8")
        return type(model)(model.folder)

    def after(self, parent, proto=None, step="quantize", tokenizer=None, **changes):
        """`parent` as a step that rewrote its graph into `proto` would leave it."""
        core = read_core(parent) if proto is None else ir.from_proto(proto)
        out = self.folder / f"stage-{len(list(self.folder.iterdir()))}"
        return derive(parent, core, out, tokenizer=tokenizer, step=step, **changes)

    def int8(self, task, table, changed, labels=None, edit=lambda text: text, **known):
        source = self.toy(task, table, labels, edit, **known)
        return self.after(source, lookup(task, changed, edit), precision="int8")

    def data(self, name, content):
        (self.folder / name).write_text(content, encoding="utf-8")
        return self.folder / name

    def validate(self, model, **options):
        return run_step(validate, self.folder, model, **options).findings


def failed(findings):
    return [gate.name for gate in findings.failed_gates]


def table_titled(findings, title):
    return next(table.rows for table in findings.tables if table.title == title)
