import numpy as np
from safetensors.numpy import save

from steps.checkpoint.store import WEIGHTS_FILE, write_weights


def test_the_weights_file_is_what_the_safetensors_library_writes(tmp_path):
    draw = np.random.default_rng(0).standard_normal
    shapes = {"layer.10.weight": (3, 5), "layer.2.bias": (5,), "empty": (0, 2), "scalar": ()}
    tensors = {name: draw(shape, np.float32) for name, shape in shapes.items()}
    write_weights(tmp_path, tensors)
    assert (tmp_path / WEIGHTS_FILE).read_bytes() == save(tensors)
