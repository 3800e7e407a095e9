"""Holds measurements against their limits."""

import math

from engine import Gate
from steps.validate.checks.limits import FLOAT_NOISE, Limits
from steps.validate.inputs.batches import Batch
from steps.validate.measures.agreement import Agreement
from steps.validate.measures.closeness import Closeness
from steps.validate.measures.decisions import Decider
from steps.validate.running.recordings import Run

_FAULT = "The model does not compute what the source does."
_ROUNDING = "quantize can do better with its own min_cosine, or with calibration on your texts."


def at_least(name: str, value: float, limit: float, hint: str, unit: str = "") -> Gate:
    shown = _figure(value, limit)
    return _gate(name, value >= limit, f"{shown}{unit}", f"at least {limit:.6g}{unit}", hint)


def at_most(name: str, value: float, limit: float, hint: str, unit: str = "") -> Gate:
    shown = _figure(value, limit)
    return _gate(name, value <= limit, f"{shown}{unit}", f"at most {limit:.4g}{unit}", hint)


def shapes_gate(batches: list[Batch], run: Run) -> Gate:
    shapes = {batch.shape for batch in batches}
    failed = next((batch for batch in batches if batch.digest in run.failures), None)
    if failed is None:
        return _gate("free axes", True, f"runs on {len(shapes)} shapes", "every shape", "")
    hint = f"onnxruntime says: {run.failures[failed.digest]}"
    return _gate("free axes", False, f"fails on shape {failed.shape}", "every shape", hint)


def soundness_gates(closeness: dict[str, Closeness]) -> list[Gate]:
    """Unless these pass, there is nothing to compare."""
    broken = [name for name, each in closeness.items() if not (each.finite * each.source_finite).all()]
    misshapen = [name for name, each in closeness.items() if not each.same_shape.all()]
    hint = "If the model is fp16, a value may have overflowed."
    if not all(each.source_finite.all() for each in closeness.values()):
        hint = "The source gives them itself. Check its weights, and that the inputs suit it."
    return [
        _gate(
            "finite outputs",
            not broken,
            _listed("NaN or infinity in", broken, "all finite"),
            "all finite",
            hint,
        ),
        _gate(
            "output shapes",
            not misshapen,
            _listed("another shape in", misshapen, "the source's"),
            "the source's",
            "The model gives more or fewer values than the source, as it does when their tokens differ.",
        ),
    ]


def closeness_gates(closeness: dict[str, Closeness], limits: Limits) -> list[Gate]:
    gates = []
    hint = _FAULT if limits.precision == "fp32" else _ROUNDING
    for name, each in closeness.items():
        scope = "lowest cosine" if each.is_vector else "cosine"
        gates.append(
            at_least(
                f"{name}: {scope}",
                each.cosine,
                limits.cosine,
                f"{hint} To accept it as it is, set min_cosine in validate.",
            )
        )
        gates.append(
            at_most(f"{name}: error", each.error, limits.error, "To accept it as it is, set max_error.")
        )
        if limits.checks_values:
            atol = FLOAT_NOISE * float(each.scale.max()) if limits.atol is None else limits.atol
            measure = "difference beyond rtol" if limits.rtol else "largest difference"
            gates.append(
                at_most(
                    f"{name}: {measure}", each.excess.max(), atol, "To accept it as it is, set atol or rtol."
                )
            )
    return gates


def agreement_gate(agreement: Agreement, decider: Decider, limits: Limits) -> Gate:
    hint = "To accept it as it is, set min_agreement."
    if not limits.agreement_is_set and decider.kind != "rank":
        return at_least(f"{decider.measure}, near ties aside", agreement.clear_share, limits.agreement, hint)
    return at_least(decider.measure, agreement.share, limits.agreement, hint)


def score_gate(metric: str, score: float, limit: float) -> Gate:
    hint = (
        "If the source scores as low, check the order of the labels, the tokenizer, "
        "and the roles of the inputs."
    )
    return at_least(metric, score, limit, hint)


def _gate(name: str, passed: bool, measured: str, limit: str, hint: str) -> Gate:
    return Gate(name=name, passed=passed, measured=measured, limit=limit, hint=None if passed else hint)


def _listed(fault: str, names: list[str], otherwise: str) -> str:
    return f"{fault} {', '.join(names)}" if names else otherwise


def _figure(value: float, limit: float) -> str:
    """With enough digits that a value which missed its limit does not look equal to it."""
    digits = 4
    while digits < 12 and value != limit and math.isclose(float(f"{value:.{digits}g}"), limit):
        digits += 1
    return f"{value:.{digits}g}"
