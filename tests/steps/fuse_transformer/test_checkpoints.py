"""This project's own exports, fused, against the outputs of the libraries that wrote the checkpoints."""

import pytest

from tests.checkpoints import HF, PADDLENLP, expected, exported, run_model
from tests.steps.fuse_transformer.support import assert_same, fuse

_HF = [
    "bert-pruned",
    "distilbert-qa",
    "electra-mlm",
    "ernie-gelu-new",
    "mpnet-sequence",
    "roberta-token",
    "sentence-poolings",
]
FAMILIES = {name: HF[name] for name in _HF} | {
    name: PADDLENLP[name] for name in ("ernie-pruned", "ernie_m-uie")
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_fuses_in_both_layouts(tmp_path, family):
    source, arrays = exported(tmp_path, FAMILIES[family]), expected(FAMILIES[family])
    for layout in ("packed", "standard"):
        result = fuse(source, tmp_path, layout=layout)
        assert result.findings.details["layers_fused"] == source.info.encoder.layers
        assert result.findings.notes == []
        outputs = run_model(result.artifact, arrays)
        assert_same({name: arrays[name] for name in outputs}, outputs, arrays["attention_mask"] == 1)
