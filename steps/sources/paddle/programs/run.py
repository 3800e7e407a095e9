"""Runs an inference program in Paddle, as it was saved."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import paddle

from steps.model.tensor import Tensors
from steps.sources.paddle import programs


def open_program(folder: Path) -> Callable[[Tensors], Tensors]:
    is_pir = (folder / programs.PIR).exists()
    outline = programs.read_outline(folder / (programs.PIR if is_pir else programs.LEGACY), is_pir=is_pir)
    mode = paddle.pir_utils.IrGuard if is_pir else paddle.pir_utils.OldIrGuard
    scope = paddle.static.Scope()
    with mode(), paddle.static.scope_guard(scope):
        executor = paddle.static.Executor(paddle.CPUPlace())
        program, _, targets = paddle.static.load_inference_model(str(folder / "model"), executor)
        if not is_pir:
            # Paddle 1 declares one sequence length, and runs any.
            for name in outline.inputs:
                program.global_block().var(name).desc.set_need_check_feed(False)

    def run(feeds: Tensors) -> Tensors:
        with mode(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The fed Variable")
            results = executor.run(program, feed=dict(feeds), fetch_list=targets, scope=scope)
        return dict(zip(outline.outputs, map(np.array, results), strict=True))

    return run
