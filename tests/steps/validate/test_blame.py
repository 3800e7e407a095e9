"""Which input, output, step and layers a failed run names."""

import numpy as np
import pytest

from steps.onnx.carried import CARRIED
from tests.steps.validate.toys import IDS, failed, graph, lookup, noise, table_of, table_titled

EMBEDDING = "sentence-embedding"


def two_outputs(a="Identity(x)", b="Identity(x)"):
    outputs = "float[batch, 2] a, float[batch, 2] b"
    factors = {"more": np.float32(1.5), "little": np.float32(1.25), "nan": np.float32(np.nan)}
    return graph(f"(float[batch, 2] x) => ({outputs}) {{ a = {a} b = {b} }}", **factors)


@pytest.mark.parametrize(
    ("b", "shown", "error"),
    [
        ("Mul(x, more)", "0.5", pytest.approx(0.5)),
        ("Mul(x, nan)", "not finite", None),
    ],
)
def test_the_worst_output_stands_for_an_input_and_for_a_step(bench, b, shown, error):
    np.savez(bench.folder / "a.npz", x=np.ones((1, 2), np.float32))
    model = bench.after(bench.load(two_outputs()), two_outputs("Mul(x, little)", b))
    findings = bench.validate(model, data=bench.folder / "a.npz")
    [[_, output, _, figure, _]] = table_titled(findings, "Worst inputs")
    assert (output, figure, findings.details["stages"][-1]["error"]) == ("b", shown, error)


def test_a_nan_that_only_a_padded_probe_shows_is_rejected(bench):
    changed = noise(16)
    changed[IDS["[PAD]"]] = np.nan
    findings = bench.validate(bench.int8(EMBEDDING, noise(16), changed), data=bench.data("a.txt", "good\n"))
    assert failed(findings) == ["finite outputs"]


def test_a_model_that_cannot_run_one_batch_is_rejected(bench):
    def taking(ids):
        text = "(int64[batch] x) => (float[batch] y) { y = Gather(table, x) }"
        return graph(text, table=np.ones(ids, np.float32))

    model = bench.after(bench.load(taking(20)), taking(19))
    np.savez(bench.folder / "a.npz", x=[0, 19, *[0] * 18])
    findings = bench.validate(model, data=bench.folder / "a.npz", max_latency_ms=1000)
    assert (failed(findings), findings.details["lost_at"]) == (["free axes"], "quantize")


def test_the_step_that_added_most_error_is_blamed_when_each_is_within_limits(bench):
    table = table_of(2, film=[10.1, 10])
    model = bench.int8("text-classification", table, table + table_of(2, film=[0, 0.2]))
    model = bench.after(
        model, lookup("text-classification", table + table_of(2, film=[0, 0.3])), step="compile"
    )
    findings = bench.validate(model, data=bench.data("a.txt", "film\n"), min_agreement=1)
    assert (failed(findings), findings.details["lost_at"]) == (["label agreement"], "quantize")


def test_the_first_step_is_blamed_if_no_later_one_adds_to_its_error(bench):
    model = bench.after(bench.load(graph("(float[batch, 2] x) => (float[batch, 2] y) { y = Identity(x) }")))
    np.savez(bench.folder / "a.npz", x=np.float32([[1, 1.01]]), y=np.float32([[1.01, 1]]))
    limits = {"min_cosine": 0.9, "atol": 1, "min_agreement": 1}
    findings = bench.validate(model, reference=bench.folder / "a.npz", **limits)
    assert (failed(findings), findings.details["lost_at"]) == (["label agreement"], "load")


def test_a_fault_that_a_later_step_undid_shows_among_the_stages(bench):
    bent = bench.after(bench.toy(EMBEDDING, noise(16)), lookup(EMBEDDING, 2 * noise(16)))
    mended = bench.after(
        bench.after(bent, lookup(EMBEDDING, noise(16)), step="compile"), step="target_runtime"
    )
    stages = bench.validate(mended, data=bench.data("a.txt", "good\n")).details["stages"]
    assert [stage["within_limits"] for stage in stages] == [True, False, True, True]


def with_losses(bench, monkeypatch, errors):
    losses = [([f"{number}.up"], error) for number, error in enumerate(errors)]
    monkeypatch.setattr("steps.validate.checks.layers.layer_losses", lambda *_: losses)
    model = bench.int8(EMBEDDING, noise(16), 2 * noise(16))
    (model.folder / CARRIED).touch()
    return bench.validate(model, data=bench.data("a.txt", "good\n"))


def test_the_fewest_layers_that_make_half_of_the_loss_are_named(bench, monkeypatch):
    findings = with_losses(bench, monkeypatch, [4, 3, 3, 2, 2, 2, 2])  # The squares add up to 50.
    shares = [row[-1] for row in table_titled(findings, "The layers that lost most, each quantized alone")]
    assert shares == ["32%", "18%", "18%", "8%", "8%"]
    assert (
        'make 50% of the loss, add these to what quantize leaves out: exclude: ["0.up", "1.up"]'
        in findings.failed_gates[0].hint
    )


@pytest.mark.parametrize("errors", [[], [0, 0]])
def test_no_layer_is_named_if_none_lost_anything(bench, monkeypatch, errors):
    findings = with_losses(bench, monkeypatch, errors)
    assert (findings.details["lost_at"], "exclude" in findings.failed_gates[0].hint) == ("quantize", False)
