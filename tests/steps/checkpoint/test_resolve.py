"""A config against its weights."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from engine import StepError
from steps.checkpoint.resolve import describe_blocks, resolve
from steps.checkpoint.store import read_config, read_contents
from steps.sources.encoder.describe import describe_config
from steps.sources.encoder.heads import check_labels
from steps.sources.encoder.plan import open_checkpoint
from tests.checkpoints import HF, PADDLENLP, loaded


@pytest.fixture(scope="module")
def resolved(tmp_path_factory):
    work, folders = tmp_path_factory.mktemp("checkpoints"), {}

    def run(source, **changes):
        if source not in folders:
            folders[source] = loaded(work, source).folder
        notes = []
        checkpoint = open_checkpoint(folders[source], notes.append)
        checkpoint.config.values |= changes
        info = resolve(checkpoint)
        check_labels(checkpoint)
        return SimpleNamespace(info=info, blocks=describe_blocks(checkpoint)), notes

    return run


def test_every_disagreement_is_listed_with_its_tensor(resolved):
    with pytest.raises(StepError) as raised:
        resolved(HF["distilbert-sequence"], dim=64, hidden_dim=50, n_layers=1, max_position_embeddings=512)
    assert raised.value.message.splitlines() == [
        "config.json disagrees with the weights:",
        "  n_layers: 1, but the weights have 2",
        "  dim: 64, but distilbert.transformer.layer.0.output_layer_norm.weight shows 16",
        "  max_position_embeddings: 512, but distilbert.embeddings.position_embeddings.weight shows 66",
        "  hidden_dim: 50, but distilbert.transformer.layer.0.ffn.lin1.weight shows 48",
    ]


@pytest.mark.parametrize(
    ("source", "changes", "message"),
    [
        (
            HF["bert-token"],
            {"num_hidden_layers": 3},
            "lacks bert.encoder.layer.2.attention.self.query.weight",
        ),
        (HF["bert-model"], {"num_attention_heads": 5}, "num_attention_heads: 5, which does not fit"),
        (HF["bert-model"], {"head_dim": 16}, "head_dim: 16, which does not fit"),
        (HF["bert-model"], {"pruned_heads": {"0": [1]}}, "pruned_heads.*does not fit"),
        (HF["bert-pruned"], {"pruned_heads": {"0": [1], "1": [0]}}, "does not fit the 16 values"),
        (HF["mpnet-model"], {"num_attention_heads": 4}, "relative_attention_bias.weight shows 2"),
        (HF["bert-model"], {"pad_token_id": 141}, "has rows 0 to 140"),
        (HF["roberta-model"], {"pad_token_id": 65}, "leaves no row"),
        (HF["bert-model"], {"layer_norm_eps": 0}, "not a number between 0 and 1"),
        (HF["bert-token"], {"num_labels": 9}, "9 labels in num_labels"),
        (HF["bert-sequence"], {"id2label": {"1": "a", "2": "b", "3": "c"}}, "ids are not 0 to 2"),
    ],
)
def test_refuses_what_the_weights_contradict(resolved, source, changes, message):
    with pytest.raises(StepError, match=message):
        resolved(source, **changes)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("position_embedding_type", "relative_key"),
        ("is_decoder", True),
        ("add_cross_attention", True),
        ("hidden_act", "mish"),
        ("auto_map", {"AutoModel": "modeling.Own"}),
        ("quantization_config", {"quant_method": "gptq"}),
        ("quantization_config", {"weight_quantize_algo": "weight_only_int8"}),
        ("rel_pos_size", 32),
        ("fuse", True),
        ("preprocess_cmd", "n"),
        ("relative_attention_num_buckets", 64),
    ],
)
def test_arithmetic_that_we_lack_is_refused_by_name(resolved, key, value):
    with pytest.raises(StepError, match=f"(?s)(?=.*{key}: ).*not implemented"):
        resolved(HF["bert-model"], **{key: value})


def test_harmless_forms_of_those_keys_pass(resolved):
    harmless = {"quantization_config": {"weight_quantize_algo": None}, "auto_map": {"AutoTokenizer": "own"}}
    assert resolved(HF["bert-model"], is_decoder=False, **harmless)[1] == []


def test_a_value_that_the_library_ignores_is_ignored_aloud(resolved):
    result, notes = resolved(PADDLENLP["ernie-model"])
    assert result.blocks[0].feed_forward_norm.epsilon == 1e-12
    assert any("layer_norm_eps: 1e-05, but PaddleNLP ignores that and uses 1e-12" in note for note in notes)


def test_quoted_numbers_are_read(resolved):
    result, _ = resolved(HF["bert-model"], hidden_size="32", layer_norm_eps="1e-6")
    assert (result.info.hidden_size, result.blocks[0].feed_forward_norm.epsilon) == (32, 1e-6)


@pytest.mark.parametrize(
    ("changes", "heads"),
    [({}, 3), ({"num_attention_heads": 3, "intermediate_size": 18}, 3), ({"head_dim": 3}, 4)],
    ids=["config as before pruning", "config as after", "head size given"],
)
def test_pruned_widths(resolved, changes, heads):
    result, notes = resolved(PADDLENLP["ernie-pruned"], **changes)
    assert [block.attention.heads for block in result.blocks] == [heads, heads]
    assert "head_dim" in changes or any("layers have 3, 3 heads" in note for note in notes)


def test_a_pruned_width_with_two_likely_readings_is_refused(tmp_path):
    folder = loaded(tmp_path, PADDLENLP["ernie-pruned"]).folder
    contents = read_contents(folder)
    # Base size, half of its attention pruned: 6 heads of 64, or 3 of 128.
    sizes = {16: 768, 12: 384}
    tensors = {
        name: tensor.model_copy(update={"shape": tuple(sizes.get(size, size) for size in tensor.shape)})
        for name, tensor in contents.tensors.items()
    }

    def resolved_with(heads):
        checkpoint = replace(
            open_checkpoint(folder, print), contents=contents.model_copy(update={"tensors": tensors})
        )
        checkpoint.config.values |= {"hidden_size": 768, "num_attention_heads": heads}
        return resolve(checkpoint)

    with pytest.raises(StepError, match="6 heads of 64, or 3 heads of 128"):
        resolved_with(6)
    assert resolved_with(12).heads == 6


def test_a_config_alone_describes_a_graph():
    info, labels, _ = describe_config(read_config(HF["roberta-token"]))
    assert (info.family, info.layers, info.heads, info.max_length) == ("roberta", 2, 2, 64)
    assert labels == ["O", "B-PER", "I-PER", "B-LOC"]


def test_another_kind_of_model_may_mean_something_else_by_a_key():
    info, *_ = describe_config({"model_type": "segformer", "num_attention_heads": [1, 2], "hidden_size": 8})
    assert (info.heads, info.hidden_size) == (None, 8)
