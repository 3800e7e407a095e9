"""A PEFT adapter is merged into its base."""

import shutil

import pytest
import yaml

from engine import StepError
from steps.load import LoadOptions
from tests.around import AROUND, answered, assert_matches, attached, failed_gates, library, stored
from tests.checkpoints import HF, exported, loaded
from tests.sources.material import edit
from tests.steps.load.support import contents


def moved(work, **settings):
    folder = shutil.copytree(AROUND / "lora", work / "adapter")
    edit(folder / "adapter_config.json", lambda config: config | settings)
    return folder


@pytest.mark.parametrize(
    ("name", "output"), [("lora", "logits"), ("rslora", "last_hidden_state"), ("dora", "logits")]
)
def test_it_answers_as_peft(name, output, tmp_path):
    model, wanted = attached(tmp_path, exported(tmp_path, AROUND / name), max_length=40), stored(name)
    real = wanted["attention_mask"] == 1 if wanted[output].ndim == 3 else ...
    assert_matches(answered(model, name)[output][real], wanted[output][real])
    assert model.info.overrides == []


def test_the_library_is_given_the_adapter(tmp_path):
    assert failed_gates(tmp_path, exported(tmp_path, AROUND / "dora"), reference=library()) == []


def test_every_way_to_name_the_base_gives_one_checkpoint(tmp_path):
    def weights(source, **options):
        return contents(loaded(tmp_path, source, **options).folder)["weights.safetensors"]

    folder, wanted = moved(tmp_path), weights(AROUND / "lora")
    archive = shutil.make_archive(str(tmp_path / "base"), "zip", HF["bert-model"])
    assert weights(folder, base=HF["bert-model"]) == wanted
    assert weights(folder / "adapter_model.safetensors", base=archive) == wanted
    assert weights(shutil.copytree(HF["bert-model"], folder, dirs_exist_ok=True)) == wanted
    assert weights(folder, file="model.safetensors") != wanted


def test_a_base_that_only_the_adapter_names_is_in_the_key():
    assert LoadOptions(source=AROUND / "lora").other_files()["(base)"].samefile(HF["bert-model"])


@pytest.mark.parametrize(
    ("settings", "base", "message"),
    [
        ({}, None, r'names "../../hf/bert-model" as its base, which was not found'),
        ({}, "distilbert-model", "which its base lacks"),
        ({}, "ernie-model", r"lora_A \[4, 32\].* ask for lora_A \[4, 16\]"),
        ({"r": 5}, "bert-model", r"ask for lora_A \[5, 32\]"),
        ({"use_dora": True}, "bert-model", "lora_magnitude_vector"),
        ({"peft_type": "IA3"}, "bert-model", 'peft_type: "IA3"'),
        ({"init_lora_weights": "pissa"}, "bert-model", 'init_lora_weights: "pissa"'),
        ({"layer_replication": [[0, 1]]}, "bert-model", "layer_replication"),
        ({"rank_pattern": {"(": 2}}, "bert-model", "rank_pattern"),
    ],
)
def test_what_does_not_fit_is_named(settings, base, message, tmp_path):
    with pytest.raises(StepError, match=message):
        loaded(tmp_path, moved(tmp_path, **settings), base=base and HF[base])


def test_a_base_needs_an_adapter(tmp_path):
    with pytest.raises(StepError, match="applies only to a PEFT adapter"):
        loaded(tmp_path, HF["bert-model"], base=HF["bert-model"])


def test_init_takes_the_base(project):
    recipe = yaml.safe_load(project.engine("init", moved(project.folder), "--base", HF["bert-model"]).stdout)
    assert recipe["steps"][0]["with"]["base"] == str(HF["bert-model"])
    assert recipe["steps"][2]["with"] == {"task": "text-classification"}
