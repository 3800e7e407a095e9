import numpy as np
import pytest

from engine import StepError
from tests.steps.validate.toys import IDS, failed, lookup, noise, table_of, table_titled

EMBEDDING, CLASSIFIER = "sentence-embedding", "text-classification"


def turned(cosine):
    """An embedding model's table, and that of one whose every vector is at `cosine` to the first's."""
    first = np.pad(noise(16), ((0, 0), (0, 16)))
    return first, np.float32(cosine) * first + np.float32(np.sqrt(1 - cosine**2)) * np.roll(first, 16, axis=1)


@pytest.mark.parametrize(("cosine", "passes"), [(0.89, False), (0.97, False), (0.99, True)])
def test_the_int8_default_rejects_what_stock_quantizers_give(bench, cosine, passes):
    findings = bench.validate(bench.int8(EMBEDDING, *turned(cosine)))
    assert findings.details["outputs"]["embedding"]["min_cosine"] == pytest.approx(cosine, abs=1e-5)
    assert failed(findings) == ([] if passes else ["embedding: lowest cosine", "embedding: error"])


def test_lowering_min_cosine_is_enough_to_accept_a_model(bench):
    assert failed(bench.validate(bench.int8(EMBEDDING, *turned(0.89)), min_cosine=0.85)) == []


def test_the_default_follows_the_precision(bench):
    table, changed = turned(0.9995)
    source = bench.toy(EMBEDDING, table)
    for precision, passes in {"fp32": False, "fp16": True}.items():
        model = bench.after(source, lookup(EMBEDDING, changed), precision=precision)
        assert (failed(bench.validate(model)) == []) == passes


def test_a_wrong_scale_is_caught_though_the_cosine_is_one(bench):
    assert failed(bench.validate(bench.int8(EMBEDDING, noise(16), 2 * noise(16)))) == ["embedding: error"]


@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ({"atol": 0.09}, False),
        ({"atol": 0.11}, True),
        ({"rtol": 0.009}, False),
        ({"atol": 0.06, "rtol": 0.005}, True),
    ],
)
def test_atol_and_rtol_add_up(bench, options, passes):
    table = table_of(16) + 10
    model = bench.int8("feature-extraction", table, table + 0.1)
    assert (failed(bench.validate(model, **options)) == []) == passes


@pytest.mark.parametrize(("at_padding", "gates"), [(1e3, []), (np.nan, ["finite outputs"])])
def test_padding_may_hold_anything_but_nan(bench, at_padding, gates):
    changed = noise(16)
    changed[IDS["[PAD]"]] = at_padding
    assert failed(bench.validate(bench.int8("feature-extraction", noise(16), changed))) == gates


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("mask", [-1e4, -1e9])
def test_a_class_that_is_ruled_out_hides_no_error_in_the_others(bench, mask, precision):
    task, table = "token-classification", noise(3) + np.float32([0, 0, mask])
    source = bench.toy(task, table)

    def gates(factors):
        changed = lookup(task, table * np.float32(factors))
        return failed(bench.validate(bench.after(source, changed, precision=precision)))

    assert gates([1, 1, 1 + 1e-6]) == []
    assert "logits: error" in gates([2, 2, 1])
    assert "logits: error" in gates([1, 1, 0])


def test_no_step_is_blamed_for_the_sources_own_nan(bench):
    findings = bench.validate(bench.toy(EMBEDDING, noise(16) * np.nan))
    assert (failed(findings), "lost_at" in findings.details) == (["finite outputs"], False)


def test_nan_in_one_of_the_sources_outputs_is_put_down_to_the_source(bench):
    [gate] = bench.validate(bench.toy("question-answering", noise(2) * np.float32([1, np.nan]))).failed_gates
    assert (gate.measured, gate.hint.split(".")[0]) == (
        "NaN or infinity in end_logits",
        "The source gives them itself",
    )


def test_the_report_has_the_figures_and_hints_only_for_gates_that_failed(bench):
    source, model = (table_of(16, good=np.eye(16)[0], bad=np.eye(16)[1]) for _ in range(2))
    model[IDS["bad"], :2] = 0.6, 0.8
    findings = bench.validate(bench.int8(EMBEDDING, source, model), data=bench.data("a.txt", "good\nbad\n"))
    assert findings.details["outputs"]["embedding"] == pytest.approx(
        {"min_cosine": 0.8, "mean_cosine": 0.9, "error": np.sqrt(0.4 / 2), "max_difference": 0.6}
    )
    assert {(gate.passed, gate.hint is None) for gate in findings.gates} == {(True, True), (False, False)}


@pytest.mark.parametrize(("drift", "is_noted"), [(0.01, False), (1, True)])
def test_an_empty_text_that_is_far_off_is_noted_and_is_no_gate(bench, drift, is_noted):
    source = noise(16) * 100
    source[[IDS["[CLS]"], IDS["[SEP]"]]] = np.eye(16)[0]
    model = source + table_of(16, **{"[CLS]": np.eye(16)[1] * drift})
    findings = bench.validate(bench.int8(EMBEDDING, source, model), data=bench.data("a.txt", "good\nbad\n"))
    assert (failed(findings), any("On an empty text" in note for note in findings.notes)) == ([], is_noted)


def test_near_ties_are_forgiven_only_while_they_are_few(bench):
    table = table_of(2, film=[2.1, 2])
    model = bench.int8(CLASSIFIER, table, table + table_of(2, film=[0, 0.11]), ["negative", "positive"])
    data = bench.data("a.txt", "".join(f"film{' good' * count}\n" for count in range(6)))
    [gate] = bench.validate(model, data=data, min_cosine=-1, max_error=1e9).failed_gates
    assert (gate.measured, "Too many are near ties" in gate.hint) == ("0.5", True)


def test_a_size_that_was_baked_in_is_rejected(bench):
    def one_row_only(text):
        return text.replace(
            "embedding = Identity(total)", "s = Constant<value_ints=[1, 16]>() embedding = Reshape(total, s)"
        )

    model = bench.after(bench.toy(EMBEDDING, noise(16)), lookup(EMBEDDING, noise(16), one_row_only))
    findings = bench.validate(model)
    assert (failed(findings), findings.details["lost_at"]) == (["free axes"], "quantize")


def test_a_near_tie_is_forgiven_only_by_default(bench):
    table = table_of(2, good=[0, 9], bad=[9, 0], film=[0.1, 0])
    model = bench.int8(CLASSIFIER, table, table + table_of(2, film=[0, 0.2]), ["negative", "positive"])
    data = bench.data("a.txt", "good\nbad\nfilm\ngood film\n")
    summary = bench.validate(model, data=data).summary
    assert summary == "passed on 4 texts of data: label agreement 0.7500 (1.0000 with near ties aside)"
    findings = bench.validate(model, data=data, min_agreement=0.8)
    assert [(gate.name, gate.measured) for gate in findings.failed_gates] == [("label agreement", "0.75")]
    assert table_titled(findings, "Changed answers") == [["line 3: film", "negative", "positive"]]


@pytest.mark.parametrize(
    ("task", "measure", "share", "change"),
    [
        ("token-classification", "label agreement", 13 / 14, ["#0", "#1"]),
        ("question-answering", "span agreement", 1 / 2, ["tokens 3 to 4", "tokens 5 to 5"]),
        ("information-extraction", "span agreement", 1 / 2, ["no end at token 5", "end at token 5"]),
    ],
)
def test_a_clear_change_of_answer_is_rejected(bench, task, measure, share, change):
    table = table_of(2, cat=[5, -5], sat=[-5, 5], mat=[1, -1]) - 0.5
    model = bench.int8(task, table, table + table_of(2, mat=[5, 9]))
    findings = bench.validate(
        model, data=bench.data("a.csv", "question,context\nit,cat sat mat\nit,cat sat home\n")
    )
    assert f"{measure}, near ties aside" in failed(findings)
    assert findings.details["agreement"]["value"] == pytest.approx(share)
    assert table_titled(findings, "Changed answers") == [["line 2: it | cat sat mat", *change]]


def test_a_reranker_is_judged_by_its_order(bench):
    table = table_of(1, cat=10, dog=11, mat=12, film=13)
    model = bench.int8(CLASSIFIER, table, table + table_of(1, cat=1.1))
    findings = bench.validate(model, data=bench.data("a.tsv", "it\tcat\nit\tdog\nit\tmat\nit\tfilm\n"))
    assert [(gate.name, gate.measured) for gate in findings.failed_gates] == [("rank correlation", "0.8")]


def test_a_fill_mask_model_is_asked_about_masks(bench):
    changed = noise(40)
    changed[IDS["[MASK]"]] *= -1
    assert "label agreement, near ties aside" in failed(
        bench.validate(bench.int8("fill-mask", noise(40), changed))
    )


def test_min_agreement_is_refused_for_embeddings(bench):
    with pytest.raises(StepError, match="min_agreement does not apply"):
        bench.validate(bench.toy(EMBEDDING, noise(16)), min_agreement=0.9)


@pytest.mark.parametrize(("precision", "cause"), [("fp32", "does not compute what"), ("int8", "calibration")])
def test_only_a_rounded_model_is_advised_to_round_better(bench, precision, cause):
    table, changed = turned(0.5)
    model = bench.after(bench.toy(EMBEDDING, table), lookup(EMBEDDING, changed), precision=precision)
    findings = bench.validate(model, data=bench.data("a.txt", "good\n"), stages=False)
    assert cause in findings.failed_gates[0].hint


def test_the_report_charts_each_steps_error_in_percent_and_lists_five_inputs(bench):
    model = bench.int8(EMBEDDING, noise(16), noise(16) * 1.25)
    model = bench.after(model, lookup(EMBEDDING, noise(16) * 1.5))
    findings = bench.validate(model, data=bench.data("a.txt", "good\nbad\nfilm\ncat\ndog\nmat\n"))
    [chart] = [chart for chart in findings.charts if chart.unit == "%"]
    assert chart.values == pytest.approx({"load": 0, "quantize (2)": 25, "quantize (3)": 50}, abs=1e-3)
    assert len(table_titled(findings, "Worst inputs")) == 5


@pytest.mark.parametrize(("shift", "gates"), [(0.05, []), (0.2, ["last_hidden_state: largest difference"])])
def test_float_noise_grows_with_the_outputs_scale(bench, shift, gates):
    task, table = "feature-extraction", table_of(16) + 1000
    model = bench.after(bench.toy(task, table), lookup(task, table + shift))
    assert failed(bench.validate(model, data=bench.data("a.txt", "good\n"), stages=False)) == gates


def test_a_failed_run_shows_which_steps_were_within_limits_and_leaves_the_classes_to_the_report(bench):
    table = table_of(2, good=[0, 1], bad=[1, 0])
    data = bench.data("a.tsv", "text\tlabel\ngood\t1\nbad\t0\n")
    findings = bench.validate(bench.int8(CLASSIFIER, table, -table), data=data)
    steps = table_titled(findings, "Each step, on the worst input's batch")
    assert steps == [["load", "0", "yes"], ["quantize", "2", "no"]]
    assert [table.title for table in findings.tables if table.report_only] == ["By class"]


@pytest.mark.parametrize(("drift", "is_noted"), [(0, False), (1, True)])
def test_an_empty_texts_logits_are_held_to_max_row_error(bench, drift, is_noted):
    source = table_of(2, good=[900, 0], **{"[CLS]": [1, 0]})
    model = bench.int8(CLASSIFIER, source, source + table_of(2, **{"[CLS]": [drift, 0]}))
    notes = bench.validate(model, data=bench.data("a.txt", "good\n"), max_row_error=0).notes
    assert any("On an empty text" in note for note in notes) == is_noted


@pytest.mark.parametrize(
    ("edit", "cls"), [("Identity(total)", 1), ("Div(total, total)", 0)], ids=["exact", "NaN"]
)
def test_an_empty_text_is_not_noted_where_the_model_is_its_source(bench, edit, cls):
    table = table_of(1, good=1, **{"[CLS]": cls})
    model = bench.toy(EMBEDDING, table, edit=lambda text: text.replace("Identity(total)", edit))
    findings = bench.validate(model, data=bench.data("a.txt", "good\ngood good\n"), min_cosine=1)
    assert (failed(findings), [note for note in findings.notes if "empty text" in note]) == ([], [])


def test_a_model_that_cannot_run_an_empty_text_passes_with_a_note(bench):
    def reading_a_third_token(text):
        third = (
            "at = Constant<value_ints=[2]>() third = Gather<axis=1>(tokens, at) nothing = Sub(third, third)"
        )
        return text.replace("masked = Mul(tokens,", f"{third} same = Add(tokens, nothing) masked = Mul(same,")

    model = bench.after(bench.toy(EMBEDDING, noise(16)), lookup(EMBEDDING, noise(16), reading_a_third_token))
    findings = bench.validate(model, data=bench.data("a.txt", "good\n"))
    assert failed(findings) == []
    assert any(
        note.startswith("The model cannot run an empty text") and "Gather" in note for note in findings.notes
    )
    assert failed(bench.validate(model, data=bench.data("a.txt", "good\n"), max_latency_ms=1e-9)) == [
        "latency, as timed earlier on this machine"
    ]
