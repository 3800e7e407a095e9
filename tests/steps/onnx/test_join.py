import onnx
import onnx_ir as ir
import pytest

from engine import StepError
from steps.onnx.store import derive
from steps.text import load_tokenizer
from tests.tokenizing import FIXTURES, attach, open_text_model, write_files

IDS = [[5, 86, 6, 96, 6]]


@pytest.fixture(scope="module")
def attached(tmp_path_factory):
    """With an added word and a normaliser, so that the graph has every kind of op."""
    folder = tmp_path_factory.mktemp("attached")
    spec = load_tokenizer(FIXTURES / "ernie2_fluid").spec | {"normalizer": {"type": "Lowercase"}}
    files = write_files(folder, tokenizer=spec, added_tokens={"covid": 141})
    return attach(folder, files, pairs=True, expose_tokens=True)


def rejoin(model, folder, body, outputs="int64[b,s] out", opset=17, **changes):
    """Give `model` a new core, as a later step does."""
    header = f'<ir_version: 7, opset_import: ["" : {opset}]>'
    core = ir.from_onnx_text(f"{header} core (int64[b,s] input_ids) => ({outputs}) {body}")
    joined = derive(model, core, folder, step="rewrite", **changes)
    onnx.checker.check_model(joined.path, full_check=True)
    return open_text_model(joined.path)


@pytest.mark.parametrize("opset", range(11, 22))
def test_any_opset(attached, tmp_path, opset):
    made = rejoin(attached, tmp_path, "{ out = Identity(input_ids) }", opset=opset)(["The"], ["film"])
    assert made["out"].tolist() == made["input_ids"].tolist() == IDS


def test_an_older_opset_is_refused(attached, tmp_path):
    with pytest.raises(StepError, match="opset 10, and the tokenizer needs 11"):
        rejoin(attached, tmp_path, "{ out = Identity(input_ids) }", opset=10)


def test_names_may_clash_even_in_subgraphs(attached, tmp_path):
    body = """<int64 text = {2}, bool yes = {1}> {
        attention_mask = Mul(input_ids, text)
        out = If(yes) <
            then_branch = a () => (int64[b,s] text_pair) { text_pair = Add(attention_mask, input_ids) },
            else_branch = b () => (int64[b,s] other) { other = Identity(input_ids) }
        >
    }"""
    made = rejoin(attached, tmp_path, body)(["the"], ["film"])
    assert made["out"].tolist() == [[3 * index for index in IDS[0]]]
    assert made["attention_mask"].tolist() == [[1] * 5]


def test_an_output_that_has_an_exposed_tensors_name_is_refused(attached, tmp_path):
    with pytest.raises(StepError, match="share a name"):
        rejoin(attached, tmp_path, "{ attention_mask = Identity(input_ids) }", "int64[b,s] attention_mask")


def test_an_empty_batch_never_reaches_the_core(attached, tmp_path):
    body = "<int64[1] first = {0}> { out = Gather(input_ids, first) total = ReduceSum<keepdims = 0>(out) }"
    made = rejoin(attached, tmp_path, body, "int64[b,s] out, int64 total")([], [])
    assert len(made["out"]) == len(made["input_ids"]) == 0


def test_the_cores_weights_may_be_external(attached, tmp_path):
    body = f"<int64[200] table = {{{', '.join(map(str, range(200)))}}}> {{ out = Gather(table, input_ids) }}"
    assert rejoin(attached, tmp_path, body, external_data=True)(["the"], ["film"])["out"].tolist() == IDS
    assert list(tmp_path.glob("*.data"))
