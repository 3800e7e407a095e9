"""Writes Paddle's weight files with Paddle itself."""

import paddle


def save_variables(folder, arrays):
    """A fluid parameter folder: one binary record for each variable."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        paddle.save(paddle.to_tensor(array), str(folder / name), use_binary_format=True)


def save_state(path, arrays, protocol=4):
    paddle.save(
        {name: paddle.to_tensor(array) for name, array in arrays.items()}, str(path), protocol=protocol
    )


def load_variables(folder):
    return {path.name: paddle.load(str(path), return_numpy=True) for path in sorted(folder.iterdir())}


def load_state(path):
    return paddle.load(str(path), return_numpy=True)
