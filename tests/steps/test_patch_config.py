import pytest
from pydantic import ValidationError

from engine import StepError
from engine.builds import load_builds
from engine.testing import run_step
from steps.checkpoint.store import WEIGHTS_FILE, read_config
from steps.export import export
from steps.patch_config import PatchConfigOptions, patch_config
from steps.sources.encoder.plan import plan_model
from tests.checkpoints import FIXTURES, HF, assert_close, copied, evaluated, expected, loaded, run_model

ERNIE2 = FIXTURES / "ernie2_fluid"
WITH_TASKS = ["input_ids", "attention_mask", "token_type_ids", "task_type_ids"]


@pytest.fixture(scope="module")
def ernie2(tmp_path_factory):
    return loaded(tmp_path_factory.mktemp("ernie2"), ERNIE2)


def test_the_task_embedding_stays_off_and_the_run_says_so(ernie2, tmp_path):
    outcome = run_step(patch_config, tmp_path, ernie2)
    assert read_config(outcome.artifact.folder)["use_task_id"] is False
    assert "task_embedding stays off and the model has no task input" in outcome.findings.notes[0]
    assert outcome.findings.details["filled"]["intermediate_size"] == {
        "value": 128,
        "reason": "from the shape of encoder_layer_0_ffn_fc_0.w_0",
    }


def test_export_gives_the_same_notes_and_bytes_without_this_step(ernie2, tmp_path):
    patched = run_step(patch_config, tmp_path, ernie2)
    direct, after = (run_step(export, tmp_path, checkpoint) for checkpoint in (ernie2, patched.artifact))
    assert direct.findings.notes == patched.findings.notes + after.findings.notes
    assert direct.artifact.path.read_bytes() == after.artifact.path.read_bytes()


def test_no_weights_are_copied_and_the_input_is_untouched(ernie2, tmp_path):
    patched = run_step(patch_config, tmp_path, ernie2, set={"use_task_id": True}).artifact
    assert (patched.folder / WEIGHTS_FILE).samefile(ernie2.folder / WEIGHTS_FILE)
    assert (patched.folder / "tokenizer/vocab.txt").is_file()
    assert "use_task_id" not in read_config(ernie2.folder)


def test_a_task_input_while_it_is_off_explains_both_ways_out(ernie2, tmp_path):
    with pytest.raises(StepError, match=r"(?s)is off.*remove task_type_ids.*use_task_id: true") as raised:
        run_step(export, tmp_path, ernie2, inputs=WITH_TASKS)
    assert raised.value.option == "inputs"


def test_a_task_input_chooses_the_task(ernie2, tmp_path):
    patched = run_step(patch_config, tmp_path, ernie2, set={"use_task_id": True}).artifact
    model = run_step(export, tmp_path, patched, inputs=WITH_TASKS).artifact
    for task in (0, 3):
        arrays = expected(ERNIE2, f"_task{task}")
        assert_close(run_model(model, arrays | {"task_type_ids": arrays["input_ids"] * 0 + task}), arrays)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (FIXTURES / "ernie1_fluid", {"set": {"use_task_id": True}}, r"no task embedding \(task_embedding\)"),
        (HF["bert-model"], {"set": {"use_task_id": True}}, "no task embedding"),
        (ERNIE2, {"set": {"use_task_id": True, "task_id": 16}}, "task_embedding has rows 0 to 15"),
        (ERNIE2, {"set": {"task_id": 3}}, "no effect while use_task_id is off"),
        (ERNIE2, {"set": {"use_taskid": True}}, 'Did you mean "use_task_id"'),
        (ERNIE2, {"unset": ["hiden_act"]}, 'Did you mean "hidden_act"'),
        (ERNIE2, {"unset": ["hidden_act"]}, "no hidden_act, and the weights do not show it"),
        (ERNIE2, {"unset": ["num_attention_heads"]}, "no num_attention_heads"),
        (ERNIE2, {"set": {"use_task_id": "maybe"}}, "not true or false"),
        (ERNIE2, {"set": {"hidden_size": True}}, "not a whole number"),
        (ERNIE2, {"set": {"vocab_size": 99}}, "vocab_size: 99, but word_embedding shows 141"),
        (ERNIE2, {"set": {"type_vocab_size": 4}}, 'Set "sent_type_vocab_size" instead'),
        (ERNIE2, {"set": {"layer_norm_eps": 1e-12}}, "fluid code ignores layer_norm_eps"),
        (HF["distilbert-model"], {"set": {"intermediate_size": 4}}, 'Set "hidden_dim" instead'),
        (HF["distilbert-model"], {"set": {"pool_act": "linear"}}, "ignores pool_act"),
        (HF["bert-model"], {"set": {"model_type": "roberta"}}, "already read as bert"),
        (HF["bert-model"], {"set": {"is_decoder": True}}, "is_decoder: true"),
        (
            HF["bert-sequence"],
            {"set": {"id2label": ["a", "b"]}},
            "2 labels in id2label, but classifier.bias has 3",
        ),
    ],
)
def test_refuses(source, options, message, tmp_path):
    with pytest.raises(StepError, match=message):
        run_step(patch_config, tmp_path, loaded(tmp_path, source), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": {"task_id": 1}, "unset": ["task_id"]}, "both"),
        ({"set": {"task_id": None}}, "list it under `unset`"),
        ({"set": {"task_id": b"1"}}, "only numbers, text"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, message):
    with pytest.raises(ValidationError, match=message):
        PatchConfigOptions(**options)


def test_a_key_that_export_never_reads_is_said_to_have_no_effect(ernie2, tmp_path):
    notes = run_step(patch_config, tmp_path, ernie2, set={"hidden_dropout_prob": 0}).findings.notes
    assert "hidden_dropout_prob was set, but it has no effect on the exported model" in notes


def test_mends_a_config_that_the_weights_contradict(tmp_path):
    checkpoint = loaded(tmp_path, copied(HF["ernie-model"], tmp_path, use_task_id=True, vocab_size=7))
    with pytest.raises(StepError, match="no task embedding"):
        run_step(export, tmp_path, checkpoint)
    patched = run_step(patch_config, tmp_path, checkpoint, set={"use_task_id": False}, unset=["vocab_size"])
    arrays = expected(HF["ernie-model"])
    assert_close(evaluated(patched.artifact, arrays), arrays)


def test_labels_set_here_reach_the_manifest(tmp_path):
    checkpoint = loaded(tmp_path, HF["bert-sequence"], {"id2label": {2: "yes", 0: "no", 1: "maybe"}})
    assert run_step(export, tmp_path, checkpoint).artifact.deliverable().manifest["labels"] == [
        "no",
        "maybe",
        "yes",
    ]


@pytest.mark.parametrize("labels", ["{0: false, 1: 1.10, 2: +1}", "[false, 1.10, +1]"])
def test_labels_stay_as_they_were_typed(tmp_path, labels):
    (tmp_path / "recipe.yaml").write_text(
        "version: 1\nsteps:\n  - {uses: load, with: {source: 'hf:a/b'}}\n"
        f"  - {{uses: patch_config, with: {{set: {{id2label: {labels}}}}}}}\n"
    )
    [build] = load_builds([tmp_path / "recipe.yaml"], {})
    patched = loaded(tmp_path, HF["bert-sequence"], build.tasks["patch_config"].options.set)
    assert plan_model(patched.folder, print).info.labels == ["false", "1.10", "+1"]
