import pytest

from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.validate import validate
from steps.validate.options import ValidateOptions
from steps.validate.running import recordings
from tests.steps.validate.toys import failed, lookup, noise

TASK = "sentence-embedding"


@pytest.fixture
def model(bench):
    return bench.int8(TASK, noise(16), noise(16) + 0.01 * noise(16, seed=1))


@pytest.fixture
def opened(monkeypatch):
    """The name of each function that was called to open a source or a model."""
    calls = []

    def watch(name):
        function = getattr(recordings, name)
        monkeypatch.setattr(recordings, name, lambda *a, **k: calls.append(name) or function(*a, **k))

    watch("open_reference")
    watch("open_session")
    return calls


def test_moving_a_limit_runs_no_model(bench, model, opened):
    assert failed(bench.validate(model)) == []
    assert opened == ["open_reference", "open_session", "open_session"]
    opened.clear()
    findings = bench.validate(model, min_cosine=1, atol=0, rtol=1e-9, max_size_mb=0.001, max_latency_ms=1e-9)
    assert failed(findings) == [
        "embedding: lowest cosine",
        "embedding: difference beyond rtol",
        "size",
        "latency, as timed earlier on this machine",
    ]
    assert (opened, findings.details["lost_at"]) == ([], "quantize")


def test_another_model_from_the_same_source_reuses_its_answers(bench, opened):
    source = bench.toy(TASK, noise(16))
    bench.validate(source)
    opened.clear()
    assert failed(bench.validate(bench.after(source, lookup(TASK, -noise(16))), stages=False))
    assert opened == ["open_session"]


def test_another_machine_times_the_model_again(bench, model, opened, monkeypatch):
    bench.validate(model)
    opened.clear()
    monkeypatch.setattr(recordings, "host_id", lambda: "another")
    findings = bench.validate(model, max_latency_ms=1e-9)
    assert (failed(findings), opened) == (["latency"], ["open_session", "open_session"])
    assert "lost_at" not in findings.details


@pytest.mark.parametrize("batch", ["batch", "1"])
def test_the_timed_input_is_of_median_length(bench, batch):
    model = bench.toy(TASK, noise(16), edit=lambda text: text.replace("batch", batch))
    data = bench.data("a.txt", "\n".join("cat " * words for words in (1, 2, 9, 20, 30)))
    assert bench.validate(model, data=data).details["timing"]["shape"] == "1×11"


def test_a_latency_verdict_is_not_shared_between_machines():
    assert validate.host_bound(ValidateOptions(max_latency_ms=5))
    assert not validate.host_bound(ValidateOptions())


def test_a_gpu_model_says_where_it_ran(bench, model):
    findings = bench.validate(bench.after(model, use_gpu=True))
    has_cuda = "CUDAExecutionProvider" in recordings.onnxruntime.get_available_providers()
    assert findings.details["provider"] == ("CUDAExecutionProvider" if has_cuda else "CPUExecutionProvider")
    assert any("CUDA is not available" in note for note in findings.notes) != has_cuda


@pytest.mark.parametrize(("use_gpu", "provider"), [(False, recordings.CPU), (True, recordings.CUDA)])
def test_a_model_that_ran_where_it_should_says_nothing_of_cuda(bench, model, monkeypatch, use_gpu, provider):
    monkeypatch.setattr(recordings.onnxruntime.InferenceSession, "get_providers", lambda _: [provider])
    findings = bench.validate(bench.after(model, use_gpu=use_gpu), stages=False)
    assert (findings.details["provider"], [note for note in findings.notes if "CUDA" in note]) == (
        provider,
        [],
    )


@pytest.mark.parametrize("is_exact", [True, False])
def test_the_model_before_its_tokenizer_is_run_only_if_the_two_are_not_exact(bench, model, is_exact):
    core = bench.toy(TASK, noise(16)) if is_exact else model
    last = bench.after(run_step(attach_tokenizer, bench.folder, core).artifact, step="target_runtime")
    *_, before, attached, _ = bench.validate(last, data=bench.data("a.txt", "good film\n")).details["stages"]
    assert (before["step"], attached["step"]) == (core.info.step, "attach_tokenizer")
    assert (before["latency_ms"] is None) == is_exact


def test_the_chart_of_latencies_says_when_some_are_from_an_earlier_run(bench):
    source, data = bench.toy(TASK, noise(16)), bench.data("a.txt", "good\n")
    models = [bench.after(source, lookup(TASK, noise(16) + shift)) for shift in (1e-6, 2e-6)]
    titles = [bench.validate(model, data=data).charts[-1].title for model in models]
    assert ["earlier timings" in title for title in titles] == [False, True]


def test_the_size_is_that_of_the_files_in_millions_of_bytes(bench, model):
    size, data = model.path.stat().st_size, bench.data("a.txt", "good\n")
    for limit, gates in ((size, []), (size - 1, ["size"])):
        assert failed(bench.validate(model, data=data, max_size_mb=limit / 10**6)) == gates


def test_the_report_says_whether_a_timing_is_from_an_earlier_run(bench, model):
    data = bench.data("a.txt", "good\n")
    assert [bench.validate(model, data=data).details["timing"]["recalled"] for _ in "12"] == [False, True]
