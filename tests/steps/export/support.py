from pathlib import Path

import numpy as np

from engine.testing import run_step
from steps.export import export
from steps.load import load
from steps.onnx.session import open_session, run_session

FIXTURES = Path(__file__).parents[2] / "fixtures"


def exported(folder, source, loading=None, **options):
    loaded = run_step(load, folder, source=source, **(loading or {})).artifact
    return run_step(export, folder, loaded, **options)


def run(model, feeds):
    return run_session(open_session(model.path), feeds)


def expected_of(fixture):
    return dict(np.load(FIXTURES / fixture / "expected.npz"))


def shapes(specs):
    return {spec.name: spec.shape for spec in specs}


def roles(specs):
    return [spec.role for spec in specs]


def own_layer(name):
    """One of the test layers, with seeded weights, in inference mode."""
    from tests.steps.export import own_layers

    layer, random = getattr(own_layers, name)(), np.random.default_rng(0)
    for tensor in layer.state_dict().values():
        tensor.set_value(random.uniform(0.1, 0.9, tensor.shape).astype("float32"))
    layer.eval()
    return layer


def eager(layer, *arrays, **named):
    import paddle

    return layer(*map(paddle.to_tensor, arrays), **{k: paddle.to_tensor(v) for k, v in named.items()})
