"""Every exporter, family and opset in tests/fixtures/graphs/encoders, against the graph as exported."""

import numpy as np
import onnx
import pytest

from tests.steps.fuse_transformer.support import (
    ENCODERS,
    MASKS,
    artifact,
    assert_same,
    feeds,
    flags,
    fuse,
    runner,
)


@pytest.fixture(
    scope="module",
    params=[(name, layout) for name in ENCODERS for layout in ("packed", "standard")],
    ids="-".join,
)
def built(request, tmp_path_factory):
    name, layout = request.param
    folder = tmp_path_factory.mktemp("matrix")
    source = artifact(name, folder)
    result = fuse(source, folder, layout=layout)
    return name, source, result, runner(result.artifact)


def pad_id(name):
    return int(name.startswith(("roberta", "xlmr", "mpnet")))


def test_every_layer_is_fused(built):
    name, source, result, _ = built
    details, model = result.findings.details, result.artifact
    ops = details["ops_after"]
    assert details["layers_found"] == details["layers_fused"] == 2
    assert [note for note in result.findings.notes if "opset" not in note] == []
    assert (model.info.inputs, model.info.outputs) == (source.info.inputs, source.info.outputs)
    if details["layout"] == "packed":
        assert details["skips_padding"]
        assert details["first_token_only"] == ("-classes-" in name)
        assert (ops["FusedMatMul"], ops["Softmax"]) == (4, 2)
    else:
        assert (ops["Attention"], ops["SkipLayerNormalization"], ops["EmbedLayerNormalization"]) == (2, 4, 1)
    onnx.checker.check_model(model.path)


def test_outputs_stay_the_same_with_any_padding(built):
    name, source, _, after = built
    before = runner(source)
    longest = 24 if "paddle" not in name else 40
    for real in [*map(flags, MASKS.values()), np.ones((2, longest), bool)]:
        inputs = feeds(source, real, pad_id(name))
        # Fluid's mask also hides every key from a padded query, so a padded first position means nothing.
        assert_same(before(inputs), after(inputs), real, rows=real[:, 0] if "fluid" in name else None)


def test_a_row_does_not_depend_on_its_batch_or_padding(built):
    name, source, _, run = built
    real = flags(["1111100000", "0000000000", "1111111111"])
    inputs = feeds(source, real, pad_id(name))
    together = run(inputs)
    alone = run({key: array[:1, :5] for key, array in inputs.items()})
    for key, output in alone.items():
        part = together[key][:1, :5] if together[key].shape[:2] == real.shape else together[key][:1]
        np.testing.assert_allclose(output, part, atol=5e-6, rtol=0)
