"""`reference` as an .npz file. The fixtures' expected.npz are such files, written by the libraries."""

import numpy as np
import pytest
from pydantic import ValidationError

from engine import StepError
from engine.testing import run_step
from steps.fuse_transformer import fuse_transformer
from steps.validate import validate
from tests.checkpoints import FIXTURES, HF, copied, expected, exported
from tests.sources.material import edit
from tests.steps.validate.checkpoints import forget_the_attention_scale, text_in
from tests.steps.validate.toys import failed, graph

TOKENS = ("input_ids", "attention_mask", "token_type_ids")


def saved(bench, name, change=lambda _: {}):
    arrays = expected(HF[name])
    arrays |= change(arrays)
    np.savez(bench.folder / "saved.npz", **{key: value for key, value in arrays.items() if value is not None})
    return bench.folder / "saved.npz"


def as_saved(work, source):
    """Takes text as the fixture's library was given it."""
    return text_in(work, source, attach={"pairs": "text_pair" in expected(source)})


def gates(findings):
    return [gate.name for gate in findings.gates]


@pytest.mark.parametrize("make", [exported, as_saved])
@pytest.mark.parametrize("name", ["bert-model", "roberta-mlm", "modernbert-token", "sentence-dense"])
def test_a_model_passes_against_what_its_library_gave(bench, name, make):
    findings = bench.validate(make(bench.folder, HF[name]), reference=HF[name] / "expected.npz")
    assert failed(findings) == []
    assert findings.details["inputs"] == len(expected(HF[name])["text"])
    assert "error between alone and batched" in gates(findings)
    assert ("token ids of the reference" in gates(findings)) == (make is as_saved)


def test_a_program_passes_against_what_paddle_gave(bench):
    source = FIXTURES / "paddlenlp_ernie3_cls_pdmodel"
    assert failed(bench.validate(exported(bench.folder, source), reference=source / "expected.npz")) == []


def test_a_wrong_description_passes_the_built_in_reference_and_fails_a_saved_one(bench, monkeypatch):
    forget_the_attention_scale(monkeypatch)
    model = as_saved(bench.folder, HF["bert-sequence"])
    built_in = bench.validate(model)
    assert failed(built_in) == []
    assert any("not a misread config" in note for note in built_in.notes)
    findings = bench.validate(model, reference=HF["bert-sequence"] / "expected.npz")
    assert "logits: largest difference" in failed(findings)
    assert findings.details["lost_at"] == "export"


@pytest.mark.parametrize("without", [(), ("attention_mask",), TOKENS])
def test_rows_may_be_padded_to_any_length_with_anything(bench, without):
    def padded(arrays):
        """On the left too, where the file can tell."""
        before = 0 if without == TOKENS else 3
        logits = np.where(arrays["attention_mask"][..., None], arrays["logits"], np.nan)
        return {
            "logits": np.pad(logits, ((0, 0), (before, 5), (0, 0)), constant_values=np.nan),
            **{role: np.pad(arrays[role], ((0, 0), (before, 5))) for role in TOKENS},
            **dict.fromkeys(without),
        }

    model = as_saved(bench.folder, HF["bert-token"])
    findings = bench.validate(model, reference=saved(bench, "bert-token", padded))
    assert failed(findings) == []
    assert "label agreement, near ties aside" in gates(findings)
    assert any("taken to be on the right" in note for note in findings.notes) == (without == TOKENS)


def test_tensors_padded_on_the_left_are_fed_as_they_are(bench):
    def padded(arrays):
        widths = {name: ((0, 0), (3, 5), (0, 0))[: arrays[name].ndim] for name in (*TOKENS[:2], "logits")}
        pad = {"input_ids": 1}  # RoBERTa numbers its positions past the padding, so its answers stay.
        return {name: np.pad(arrays[name], widths[name], constant_values=pad.get(name, 0)) for name in widths}

    model = exported(bench.folder, HF["roberta-token"])
    assert failed(bench.validate(model, reference=saved(bench, "roberta-token", padded))) == []


def test_other_token_ids_fail_their_own_gate(bench):
    reference = saved(bench, "bert-sequence", lambda arrays: {"input_ids": arrays["input_ids"] + 1})
    findings = bench.validate(as_saved(bench.folder, HF["bert-sequence"]), reference=reference)
    assert failed(findings) == ["token ids of the reference"]


def test_a_tokenizer_that_gives_no_token_types_stands_for_zeros(bench):
    source = copied(HF["bert-sequence"], bench.folder)
    edit(source / "tokenizer_config.json", lambda config: config | {"model_input_names": TOKENS[:2]})
    reference = saved(bench, "bert-sequence", lambda arrays: {"token_type_ids": arrays["token_type_ids"] * 0})
    findings = bench.validate(as_saved(bench.folder, source), reference=reference, stages=False)
    assert "token ids of the reference" in set(gates(findings)) - set(failed(findings))


def test_outputs_are_found_by_role_and_a_missing_one_is_named_on_the_card(bench):
    model = exported(bench.folder, HF["bert-model"], rename={"pooler_output": "pooled", "input_ids": "ids"})
    reference = saved(bench, "bert-model", lambda _: {"last_hidden_state": None})
    outcome = run_step(validate, bench.folder, model, reference=reference)
    assert (failed(outcome.findings), list(outcome.findings.details["outputs"])) == ([], ["pooled"])
    assert "which was not compared" in outcome.artifact.deliverable().card


def test_the_card_names_each_reference_until_the_graph_changes(bench):
    model = exported(bench.folder, HF["bert-sequence"])
    assert "Not validated" in model.deliverable().card
    for options in ({}, {"reference": HF["bert-sequence"] / "expected.npz"}):
        model = run_step(validate, bench.folder, model, **options).artifact
    card = model.deliverable().card
    assert "Validated against the built-in NumPy evaluator" in card
    assert "Validated against outputs saved" in card
    assert "Not validated" not in card
    fused = run_step(fuse_transformer, bench.folder, model).artifact
    assert "Not validated" in fused.deliverable().card
    model.path.unlink()
    model.path.write_bytes(fused.path.read_bytes())  # As a plugin might, which passes all else on.
    assert "Not validated" in model.deliverable().card


def test_labels_come_from_the_file_and_data_is_refused(bench):
    model = as_saved(bench.folder, HF["bert-sequence"])
    reference = saved(bench, "bert-sequence", lambda arrays: {"labels": arrays["logits"].argmax(axis=1)})
    findings = bench.validate(model, reference=reference, min_score=1, max_drop=0)
    assert (failed(findings), findings.details["metric"]["source"]) == ([], 1)
    with pytest.raises(ValidationError, match="`data` would go unused"):
        bench.validate(model, reference=reference, data=bench.data("texts.txt", "a"))
    with pytest.raises(ValidationError, match=r"not an \.npz file"):
        bench.validate(model, reference=bench.folder / "texts.txt")
    with pytest.raises(StepError, match="has no labels"):
        bench.validate(model, reference=saved(bench, "bert-sequence"), max_drop=0)


FAULTS = {
    'no array "text"': lambda _: {"text": None},
    'no array "text_pair"': lambda _: {"text_pair": None},
    "Object arrays": lambda a: {"text": a["text"].astype(object)},
    "holds int64 values of shape": lambda a: {"text": a["input_ids"]},
    r"holds int64 values of shape \[3\]": lambda _: {"text": np.arange(3)},
    r"holds <U\d+ values of shape \[3, 1\]": lambda a: {"text": a["text"][:, None]},
    "at least one: text has 0": lambda _: dict.fromkeys(["text", "text_pair"], np.array([])),
    "not valid Unicode": lambda a: {"text": np.array([b"\xff"] * len(a["text"]))},
    "same number of rows": lambda _: {"labels": np.zeros(99)},
    "none of the model's outputs": lambda a: {"logits": None, "logit": a["logits"]},
    "but the inputs have": lambda a: {"logits": a["logits"][1:]},
    r"has shape \[\d+, \d+, 1\]": lambda a: {"logits": a["logits"][..., :1]},
    r"has shape \[\d+, \d+, \d+, 1\]": lambda a: {"logits": a["logits"][..., None]},
    "holds <U": lambda a: {"logits": a["logits"].astype(str)},
    "NaN or infinity": lambda a: {"logits": a["logits"] * np.nan},
    "padded to different lengths": lambda a: {"logits": a["logits"][:, 1:]},
}


def test_each_fault_of_the_file_has_its_error(bench):
    model = as_saved(bench.folder, HF["bert-token"])
    for message, change in FAULTS.items():
        with pytest.raises(StepError, match=message) as caught:
            bench.validate(model, reference=saved(bench, "bert-token", change))
        assert caught.value.option == "reference"
        assert caught.value.hint
    with pytest.raises(StepError, match="holds pairs of texts"):
        bench.validate(text_in(bench.folder, HF["bert-token"]), reference=saved(bench, "bert-token"))
    with pytest.raises(StepError, match="cannot read"):
        bench.validate(model, reference=bench.data("saved.npz", "not a zip file"))


def test_padding_is_not_spoken_of_without_texts_or_without_an_answer_for_each_token(bench):
    pooled = as_saved(bench.folder, HF["bert-sequence"])
    texts = saved(bench, "bert-sequence", lambda _: dict.fromkeys(TOKENS))
    series = bench.load(graph("(float[batch, time, 3] x) => (float[batch, time, 3] y) { y = Neg(x) }"))
    np.savez(bench.folder / "series.npz", x=np.ones((2, 4, 3)), y=-np.ones((2, 4, 3)))
    for model, reference in ((pooled, texts), (series, bench.folder / "series.npz")):
        findings = bench.validate(model, reference=reference, stages=False)
        assert (failed(findings), [note for note in findings.notes if "on the right" in note]) == ([], [])
