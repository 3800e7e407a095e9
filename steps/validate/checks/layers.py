"""Once quantize is to blame, names the layers that lost most and the option that keeps them."""

import json
from pathlib import Path

import numpy as np

from engine import Context, Table
from steps.artifacts import OnnxModel
from steps.measure.layers import layer_losses
from steps.onnx.carried import CARRIED
from steps.samples.batches import Batch

_SHOWN = 5
_ENOUGH = 0.5
"""Of the loss, for the layers that are named to make up."""


def name_lossy_layers(model: OnnxModel, batch: Batch, context: Context) -> None:
    findings, carried = context.findings, model.folder / CARRIED
    if findings.details.get("lost_at") != "quantize" or not carried.exists():
        return

    def build(folder: Path) -> None:
        losses = layer_losses(model, batch, lambda *count: context.progress("measuring each layer", *count))
        (folder / "losses.json").write_text(json.dumps(losses), encoding="utf-8")

    files = list(map(context.digest, (carried, model.source_folder)))
    material = {"files": files, "reference": model.info.reference, "batch": batch.digest}
    losses = json.loads((context.memo("layers", material, build) / "losses.json").read_bytes())
    # The errors of different layers are all but unrelated, so their squares add up.
    squares = np.square([error for _, error in losses])
    if not squares.sum() > 0:
        return
    shown = list(zip(losses[:_SHOWN], (squares / squares.sum()).tolist(), strict=False))
    named = shown[: np.searchsorted(np.cumsum([share for _, share in shown]), _ENOUGH) + 1]
    exclude = [name for (ids, _), _ in named for name in ids]
    findings.details["layers"] = [{"ids": ids, "error": error} for ids, error in losses]
    findings.details["exclude"] = exclude
    rows = [[", ".join(ids), f"{error:.3g}", f"{share:.0%}"] for (ids, error), share in shown]
    title = "The layers that lost most, each quantized alone"
    findings.tables.append(Table(title=title, columns=["layers", "error", "share of the loss"], rows=rows))
    gate = findings.failed_gates[0]
    gate.hint = (
        f"{gate.hint}\nTo keep in fp32 the layers that make {sum(share for _, share in named):.0%} of the "
        f"loss, add these to what quantize leaves out: exclude: {json.dumps(exclude, ensure_ascii=False)}"
    )
