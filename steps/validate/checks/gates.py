"""Holds measurements against their limits."""

from engine import Gate
from steps.measure.agreement import Agreement
from steps.measure.compare import Closeness
from steps.samples.batches import Batch
from steps.tasks.parts.decisions import Decider
from steps.validate.checks.limits import FLOAT_NOISE, Limits
from steps.validate.running.recordings import Run

_LEAST_FORGIVEN = 3
_ACCEPT = "To accept it as it is, set"
_FAULT = "The model does not compute what the source does."
_ROUNDING = "quantize can do better with its own min_cosine, or with calibration on your texts."


def at_least(name: str, value: float, limit: float, option: str, hint: str) -> Gate:
    shown, bound = _figures(value, limit, limit_digits=6)
    return _gate(name, value >= limit, shown, f"at least {bound}", hint, option)


def at_most(name: str, value: float, limit: float, option: str, hint: str, unit: str = "") -> Gate:
    shown, bound = _figures(value, limit, limit_digits=4)
    return _gate(name, value <= limit, f"{shown}{unit}", f"at most {bound}{unit}", hint, option)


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
    cause = _FAULT if limits.precision == "fp32" else _ROUNDING
    for name, each in closeness.items():
        scope = "lowest cosine" if each.is_vector else "cosine"
        hint = f"{cause} {_ACCEPT} min_cosine in validate."
        gates.append(at_least(f"{name}: {scope}", each.cosine, limits.cosine, "min_cosine", hint))
        gates.append(
            at_most(f"{name}: error", each.error, limits.error, "max_error", f"{_ACCEPT} max_error.")
        )
        if not each.is_vector:
            worst, hint = float(each.row_error.max()), f"{cause} {_ACCEPT} max_row_error."
            gates.append(
                at_most(f"{name}: error of the worst input", worst, limits.row_error, "max_row_error", hint)
            )
        if limits.checks_values:
            atol = FLOAT_NOISE * float(each.scale.max()) if limits.atol is None else limits.atol
            measure = "difference beyond rtol" if limits.rtol else "largest difference"
            option = "rtol" if limits.atol is None else "atol"
            hint = f"{_ACCEPT} atol or rtol."
            gates.append(at_most(f"{name}: {measure}", each.excess.max(), atol, option, hint))
    return gates


def agreement_gate(agreement: Agreement, decider: Decider, limits: Limits) -> Gate:
    name, share, hint = decider.measure, agreement.share, f"{_ACCEPT} min_agreement."
    if decider.kind == "rank":
        hint = f"If data has only a few rows, one swap of close scores is enough to fail. {hint}"
    elif not limits.agreement_is_set:
        # Among few decisions, one near tie is a large share.
        forgiven = max(limits.near_ties, _LEAST_FORGIVEN / agreement.decisions)
        name, share = f"{name}, near ties aside", min(agreement.clear_share, share + forgiven)
        if share < agreement.clear_share:
            hint = f"Too many are near ties to set them all aside: only {agreement.share:.1%} agree. {hint}"
    return at_least(name, share, limits.agreement, "min_agreement", hint)


def _gate(name: str, passed: bool, measured: str, limit: str, hint: str, option: str | None = None) -> Gate:
    advice = None if passed else hint
    return Gate(name=name, passed=passed, measured=measured, limit=limit, hint=advice, option=option)


def _listed(fault: str, names: list[str], otherwise: str) -> str:
    return f"{fault} {', '.join(names)}" if names else otherwise


def _figures(value: float, limit: float, limit_digits: int) -> tuple[str, str]:
    """Both, with enough digits that the value is seen on the side of the limit that it lies on."""
    for digits in range(4, 13):
        shown, bound = f"{value:.{digits}g}", f"{limit:.{max(digits, limit_digits)}g}"
        if (float(shown) < float(bound), float(shown) > float(bound)) == (value < limit, value > limit):
            break
    return shown, bound
