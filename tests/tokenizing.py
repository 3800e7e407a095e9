"""What the tests of tokenizers share."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime
import onnxruntime_extensions
from tokenizers import Padding, Tokenizer, Truncation

from engine.testing import run_step
from steps.artifacts import EncoderInfo, ModelInfo, TensorSpec
from steps.attach_tokenizer import attach_tokenizer
from steps.onnx.store import write_model
from steps.text.files import TOKENIZER_FILES
from tests.hub import hub_folder

FIXTURES = Path(__file__).parent / "fixtures"
HARD_TEXTS = [json.loads(line)["text"] for line in (FIXTURES / "hard-texts.jsonl").read_bytes().splitlines()]
TOKEN_ROLES = ("input_ids", "attention_mask", "token_type_ids")
FROZEN = {
    f"{path.stem}-{case['name']}": case
    for path in sorted(FIXTURES.glob("tokenizer-ids/*.jsonl"))
    for case in map(json.loads, path.read_bytes().splitlines())
}
_PADS = ("<pad>", "[PAD]", "<|im_end|>")


def hub_tokenizer(repository):
    return hub_folder(repository, *TOKENIZER_FILES)


def frozen_files(name, work):
    case = FROZEN[name]
    folder = shutil.copytree(FIXTURES / case["folder"], work / "model", ignore=lambda *_: case["without"])
    (folder / "sentence_bert_config.json").unlink(missing_ok=True)
    stated = json.loads((folder / "tokenizer_config.json").read_bytes())
    stated = {key: value for key, value in stated.items() if key not in case["without"]} | case["config"]
    (folder / "tokenizer_config.json").write_text(json.dumps(stated))
    return folder


def write_files(folder, vocab=None, **files):
    """A new folder with a copy of the `vocab` file, and `NAME.json` for each other argument."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    if vocab:
        shutil.copyfile(vocab, folder / vocab.name)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def token_input(name, role=None, dtype="int64", shape=("batch", "sequence")):
    return TensorSpec(name=name, dtype=dtype, shape=list(shape), role=role or name)


def echo_core(inputs, opset=17):
    """A core that shows what it was fed: each input comes back as `fed_<name>`."""
    values = [ir.val(i.name, ir.DataType.from_numpy(np.dtype(i.dtype)), ir.Shape(i.shape)) for i in inputs]
    outputs = [ir.val(f"fed_{value.name}", value.dtype, value.shape) for value in values]
    nodes = [ir.node("Identity", [a], outputs=[b]) for a, b in zip(values, outputs, strict=True)]
    return ir.Model(
        ir.Graph(values, outputs, nodes=nodes, opset_imports={"": opset}, name="core"), ir_version=7
    )


def echo_model(folder, tokenizer, inputs=None, task=None, core=None, **encoder):
    inputs = inputs or [token_input(role) for role in TOKEN_ROLES]
    encoder = EncoderInfo(**{"max_length": 512, **encoder})
    info = ModelInfo(step="export", inputs=inputs, outputs=[], task=task, encoder=encoder)
    model = write_model(core or echo_core(inputs), info, Path(tempfile.mkdtemp(dir=folder)))
    if tokenizer:
        model.tokenizer_folder.mkdir()
        for name in TOKENIZER_FILES:
            if (tokenizer / name).exists():
                shutil.copyfile(tokenizer / name, model.tokenizer_folder / name)
    return model


def attach(folder, tokenizer, /, **options):
    """An echoing model with `tokenizer` attached."""
    return run_step(attach_tokenizer, folder, echo_model(folder, tokenizer), **options).artifact


def open_text_model(path, arena=True):
    """A function from texts, and pairs, to the model's outputs by name."""
    options = onnxruntime.SessionOptions()
    options.enable_cpu_mem_arena = arena
    options.intra_op_num_threads = 1
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    session = onnxruntime.InferenceSession(path, options)

    def run(texts, pairs=None):
        feeds = {"text": texts} if pairs is None else {"text": texts, "text_pair": pairs}
        results = session.run(None, {name: np.array(value, object) for name, value in feeds.items()})
        return {output.name: result for output, result in zip(session.get_outputs(), results, strict=True)}

    return run


def library_tokenizer(path):
    """The `tokenizers` library on a tokenizer.json, with none of the project's code in between."""
    return Tokenizer.from_file(path).compile()


def assert_same_tokens(
    run, library, texts, pairs=None, *, max_length=512, direction="right", pad=None, has_types=True
):
    pad_id = next(
        index for name in ([pad] if pad else _PADS) if (index := library.token_to_id(name)) is not None
    )
    rows = list(texts) if pairs is None else list(zip(texts, pairs, strict=True))
    cut = Truncation(max_length, direction=direction)
    wanted = library.encode_batch(rows, padding=Padding(pad_id=pad_id), truncation=cut)
    if rows and not len(wanted[0]):  # A batch without tokens gets one place of padding.
        wanted = library.encode_batch(rows, padding=Padding(pad_id=pad_id, length=1))
    made = run(texts, pairs)
    for index, (row, encoding) in enumerate(zip(rows, wanted, strict=True)):
        fed = [made[f"fed_{role}"][index].tolist() for role in TOKEN_ROLES]
        types = encoding.type_ids if has_types else [0] * len(encoding.ids)
        assert fed == [encoding.ids, encoding.attention_mask, types], ascii(row)
