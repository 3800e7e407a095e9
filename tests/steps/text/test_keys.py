"""Every key that the libraries read is accounted for. tokenizer-keys/make.py lists them."""

import json
import shutil

import pytest

from engine import StepError
from steps.text import keys, load_tokenizer
from steps.text.sentence import SentenceSettings
from steps.text.settings import Settings
from tests.checkpoints import HF, exported
from tests.tokenizing import FIXTURES, write_files

LIBRARIES = {
    path.stem: json.loads(path.read_bytes()) for path in sorted(FIXTURES.glob("tokenizer-keys/*.json"))
}
VOCAB = FIXTURES / "ernie2_fluid/vocab.txt"


def fields(model):
    aliases = (field.validation_alias for field in model.model_fields.values())
    return {*model.model_fields, *(name for alias in aliases if alias for name in alias.choices)}


def tables(library):
    if library.startswith("sentence"):
        return (
            fields(SentenceSettings),
            keys.SENTENCE_HARMLESS,
            keys.SENTENCE_REFUSED | keys.EMBEDDING_REFUSED,
        )
    return fields(Settings), keys.HARMLESS, keys.REFUSED


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_key_is_honoured_harmless_or_refused_unless_at_its_default(library):
    honoured, reasons, refused = tables(library)
    harmless = {key for group in reasons.values() for key in group}
    assert LIBRARIES[library].keys() - honoured - harmless - refused.keys() == set()
    assert harmless.isdisjoint({*honoured, *refused})
    keys.refuse(LIBRARIES[library], refused, library)


def test_no_key_is_listed_that_no_library_reads():
    listed = {key for library in LIBRARIES for key in tables(library)[2]}
    listed |= {key for library in LIBRARIES for group in tables(library)[1].values() for key in group}
    assert listed <= {key for read in LIBRARIES.values() for key in read}


@pytest.mark.parametrize(
    ("file", "key", "harmless", "other"),
    [
        ("tokenizer_config", "auto_map", {"AutoProcessor": "a.B"}, {"AutoTokenizer": ["a.B", None]}),
        ("tokenizer_config", "init_args", ["vocab.txt"], ["vocab.txt", False]),
        ("tokenizer_config", "sp_model_kwargs", {}, {"enable_sampling": True}),
        ("sentence_bert_config", "tokenizer_name_or_path", None, "bert-base-cased"),
        (
            "sentence_bert_config",
            "processing_kwargs",
            {"text": {"padding": "max_length", "truncation": True}, "image": {"size": 3}},
            {"common": {"add_special_tokens": False}},
        ),
    ],
)
def test_a_key_that_asks_for_more_is_refused_by_name(tmp_path, file, key, harmless, other):
    assert load_tokenizer(write_files(tmp_path, VOCAB, **{file: {key: harmless}})).vocab_size == 141
    with pytest.raises(StepError, match=f'{file}.json sets "{key}"'):
        load_tokenizer(write_files(tmp_path, VOCAB, **{file: {key: other}}))


def test_a_key_that_changes_the_encoder_is_refused_without_a_tokenizer_too(tmp_path):
    folder = shutil.copytree(HF["sentence-dense"], tmp_path / "model")
    (folder / "sentence_bert_config.json").write_text('{"config_args": {"num_hidden_layers": 1}}')
    with pytest.raises(StepError, match='sets "config_args"'):
        exported(tmp_path, folder)
    assert exported(tmp_path, folder, task="feature-extraction").info.task == "feature-extraction"
