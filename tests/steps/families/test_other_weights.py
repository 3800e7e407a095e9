"""The families on weights of other sizes than the fixtures', or without a tensor that those have."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from engine import StepError
from steps.sources.encoder.plan import plan_model
from tests.checkpoints import (
    HF,
    assert_close,
    change_tensors,
    copied,
    evaluated,
    expected,
    exported,
    loaded,
    run_model,
)

DISTANCES, SINUSOIDS = "encoder.rel_embeddings.weight", "encoder.embed_positions.weight"


def changed(name, work, change=lambda _: {}, **config):
    """The loaded checkpoint. `change` gives new tensors from the stored ones."""
    source = copied(HF[name], work, **config)
    change_tensors(source / "model.safetensors", change(load_file(source / "model.safetensors")))
    return loaded(work, source)


def blocks_of(checkpoint, **options):
    return plan_model(checkpoint.folder, lambda _: None, **options).encoder.blocks


def assert_answers_as_before(name, checkpoint):
    assert_close(evaluated(checkpoint, expected(HF[name])), expected(HF[name]))


def test_a_deberta_that_names_no_norm_takes_its_distances_as_they_are(tmp_path):
    def normed(tensors):
        x, names = tensors[DISTANCES], ["encoder.LayerNorm.weight", "encoder.LayerNorm.bias"]
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-7)
        return {DISTANCES: x * tensors[names[0]] + tensors[names[1]]} | dict.fromkeys(names)

    name = "deberta-v2-model"
    assert_answers_as_before(name, changed(name, tmp_path, normed, norm_rel_ebd=None))


@pytest.mark.parametrize("reach", [4, 2**16])
def test_the_fewest_buckets_of_debertas_at_the_least_and_the_most_reach(reach, tmp_path):
    config = {"position_buckets": 4, "max_relative_positions": reach}
    checkpoint = changed("deberta-v2-model", tmp_path, lambda old: {DISTANCES: old[DISTANCES][:8]}, **config)
    [bias] = blocks_of(checkpoint)[0].attention.biases
    # By transformers' `make_log_bucket_position`, a distance of 3 is in bucket 3 at either reach.
    assert bias.rows[reach - 3 : reach + 4] == (7, 6, 5, 4, 3, 2, 1)


def test_a_deberta_without_a_word_head_is_not_told_to_change_legacy(tmp_path):
    with pytest.raises(StepError, match="no fill-mask head") as error:
        blocks_of(changed("deberta-v2-model", tmp_path, legacy=False), task="fill-mask")
    assert "legacy" not in f"{error.value.message} {error.value.hint}"


def test_t5s_fewest_buckets_tell_the_token_itself_from_those_before_and_after(tmp_path):
    name = "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
    table = np.arange(4, dtype=np.float32).repeat(2).reshape(4, 2)
    config = {"relative_attention_num_buckets": 4, "relative_attention_max_distance": 2}
    [bias] = blocks_of(changed("t5-model", tmp_path, lambda _: {name: table}, **config))[0].attention.biases
    assert bias.table.array[:, 0].tolist() == [1, 1, 0, 3, 3]


def test_every_sixth_layer_of_gemmas_is_global_where_the_config_is_silent(tmp_path):
    def deeper(tensors):
        first = {name: array for name, array in tensors.items() if name.startswith("layers.0.")}
        return {name.replace("0", str(at), 1): array for at in range(12) for name, array in first.items()}

    blocks = blocks_of(changed("gemma3_text-model", tmp_path, deeper, num_hidden_layers=12, layer_types=None))
    assert [at for at, block in enumerate(blocks) if block.attention.window is None] == [5, 11]


def test_heads_that_cannot_share_their_keys_evenly_are_refused(tmp_path):
    def three_of_each(tensors):
        shared = [name for name in tensors if "k_proj" in name or "v_proj" in name]
        return dict.fromkeys(shared, np.ones((24, 16), np.float32))

    with pytest.raises(StepError, match="num_attention_heads: 4, which does not fit the keys"):
        blocks_of(changed("llama-model", tmp_path, three_of_each, num_key_value_heads=3))


def test_a_decoder_without_a_pad_id_classifies_by_its_last_token(tmp_path):
    arrays = expected(HF["llama-sequence"])
    arrays["attention_mask"] *= arrays["input_ids"] != 273  # The pad id, which transformers skipped.
    model = exported(tmp_path, copied(HF["llama-sequence"], tmp_path, pad_token_id=None))
    assert_close(run_model(model, arrays), arrays)


def test_albert_needs_its_projection_even_between_equal_widths(tmp_path):
    def widened(tensors):
        narrow = {
            name: np.tile(array, 2) for name, array in tensors.items() if name.startswith("embeddings.")
        }
        return narrow | dict.fromkeys(name for name in tensors if "hidden_mapping_in" in name)

    with pytest.raises(StepError, match="embedding_hidden_mapping_in"):
        blocks_of(changed("albert-model", tmp_path, widened, embedding_size=16))


def test_roformer_needs_no_stored_sinusoids(tmp_path):
    assert_answers_as_before(
        "roformer-model", changed("roformer-model", tmp_path, lambda _: {SINUSOIDS: None})
    )


def test_roformer_turns_by_sinusoids_that_were_rounded(tmp_path):
    rounded = load_file(HF["roformer-model"] / "model.safetensors")[SINUSOIDS].astype(np.float16)
    block = blocks_of(changed("roformer-model", tmp_path, lambda _: {SINUSOIDS: rounded}))[0]
    np.testing.assert_array_equal(block.attention.rotary.table.array, rounded)


@pytest.mark.parametrize(
    ("name", "length"),
    # The defaults of NewConfig and JinaBertConfig, the classes that their checkpoints name.
    [("new-sequence", 2048), ("jina_bert-model", 512)],
)
def test_a_model_without_a_table_of_positions_takes_its_default_length(name, length, tmp_path):
    checkpoint = changed(name, tmp_path, max_position_embeddings=None)
    assert plan_model(checkpoint.folder, lambda _: None).info.encoder.max_length == length
