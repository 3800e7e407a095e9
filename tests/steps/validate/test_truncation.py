import numpy as np
import pytest
from pydantic import ValidationError

from engine import StepError
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.text import source
from steps.text.source import compile_spec
from tests.steps.validate.toys import failed, noise

TEXTS = "".join(f"{'cat ' * words}\n" for words in (1, 6, 7, 20))


def attached(bench, task="sentence-embedding", **options):
    return run_step(attach_tokenizer, bench.folder, bench.toy(task, noise(16)), **options).artifact


@pytest.mark.parametrize(("limit", "gates"), [(None, []), (0.5, []), (0.49, ["share of rows cut"])])
def test_rows_that_lose_a_token_are_counted(bench, limit, gates):
    findings = bench.validate(
        attached(bench, max_length=8), data=bench.data("a.txt", TEXTS), max_truncated=limit
    )
    assert findings.details["truncated"] == {"share": 0.5, "rows": 2, "of": 4, "max_length": 8}
    assert "2 of 4 rows (50.0%) are cut at 8 tokens, first line 3." in findings.notes
    assert (failed(findings), "lost_at" in findings.details) == (gates, False)


def test_windows_cut_nothing(bench):
    model = attached(bench, "feature-extraction", max_length=8, stride=2)
    assert failed(bench.validate(model, data=bench.data("a.txt", TEXTS), max_truncated=0)) == []


def test_a_pair_is_one_row_and_a_model_without_a_tokenizer_has_its_own_limit(bench):
    data = bench.data("a.csv", f"cat,{'dog ' * 127},1\ncat,{'dog ' * 126},2\nmat,film,3\n")
    findings = bench.validate(bench.toy("sentence-embedding", noise(16)), data=data)
    assert findings.details["truncated"] == {"share": 1 / 3, "rows": 1, "of": 3, "max_length": 128}


def test_built_in_texts_are_not_counted(bench):
    assert "truncated" not in bench.validate(attached(bench, max_length=8)).details
    with pytest.raises(ValidationError, match="needs your own texts"):
        bench.validate(None, max_truncated=0)


def test_the_vocabulary_is_not_compiled_again_for_each_row(bench, monkeypatch):
    def compilations(rows):
        calls.clear()
        bench.validate(model, data=bench.data("a.txt", "".join(f"{'cat ' * n}dog\n" for n in range(rows))))
        return len(calls)

    model, calls = bench.toy("text-classification", noise(2)), []
    monkeypatch.setattr(source, "compile_spec", lambda spec: calls.append(spec) or compile_spec(spec))
    assert 0 < compilations(20) <= compilations(2)


def test_a_limit_is_refused_for_tensors(bench):
    np.savez(bench.folder / "a.npz", input_ids=[[7, 8]], attention_mask=[[1, 1]])
    model = bench.toy("sentence-embedding", noise(16))
    with pytest.raises(StepError, match="needs your own texts") as caught:
        bench.validate(model, data=bench.folder / "a.npz", max_truncated=0)
    assert caught.value.option == "max_truncated"
