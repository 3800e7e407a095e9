from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest
from huggingface_hub import hf_hub_download

from engine.testing import run_step
from steps.quantize import quantize
from tests.steps.quantize.models import as_artifact, parsed


@pytest.fixture
def run(tmp_path):
    return lambda model, **options: run_step(quantize, tmp_path, model, **options)


@pytest.fixture(scope="session")
def minilm(tmp_path_factory):
    """Trained weights, with the outliers that random ones lack."""
    graph, tokenizer = (
        Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))
        for name in ("onnx/model.onnx", "tokenizer.json")
    )
    folder = tmp_path_factory.mktemp("minilm")
    return as_artifact(ir.load(graph), folder, tokenizer_files=[tokenizer], max_length=128, vocab_size=30522)


@pytest.fixture(scope="session")
def fused(tmp_path_factory):
    """One layer in onnxruntime's fused operators."""
    text = """(int32[batch, sequence] input_ids, int32[batch, sequence] attention_mask)
        => (float[batch, sequence, 32] state) {
        x, lengths = com.microsoft.EmbedLayerNormalization(
            input_ids, , words, positions, , gamma, beta, attention_mask)
        context = com.microsoft.Attention<num_heads = 4>(x, qkv, qkv_bias, lengths)
        attended = MatMul(context, out)
        y = com.microsoft.SkipLayerNormalization(attended, x, gamma, beta, beta)
        wide = MatMul(y, up)
        active = com.microsoft.BiasGelu(wide, up_bias)
        narrow = MatMul(active, down)
        state = com.microsoft.SkipLayerNormalization(narrow, y, gamma, beta, beta)
    }"""
    shapes = {"words": (200, 32), "positions": (16, 32), "qkv": (32, 96), "qkv_bias": (96,), "out": (32, 32)}
    shapes |= {"up": (32, 64), "up_bias": (64,), "down": (64, 32), "beta": (32,)}
    encoder = {"vocab_size": 200, "max_length": 16}
    folder = tmp_path_factory.mktemp("fused")
    return parsed(text, folder, encoder=encoder, gamma=np.ones(32, np.float32), **shapes)


@pytest.fixture(scope="session")
def convolutional(tmp_path_factory):
    text = """(float[batch, 4, 12, 12] image) => (float[batch, 16] logits) {
        first = Conv<pads = [1, 0, 1, 2], strides = [2, 1]>(image, kernel, bias)
        active = Relu(first)
        second = Conv<group = 2, dilations = [1, 2]>(active, grouped)
        pooled = GlobalAveragePool(second)
        flat = Flatten(pooled)
        logits = Gemm<transB = 1>(flat, head)
    }"""
    shapes = {"kernel": (8, 4, 3, 3), "bias": (8,), "grouped": (8, 4, 3, 3), "head": (16, 8)}
    return parsed(text, tmp_path_factory.mktemp("convolutional"), **shapes)
