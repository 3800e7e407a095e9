"""How close a model must be to a baseline: by default, as close as the coarser of the two to its source."""

from typing import get_args

from engine import Gate
from steps.artifacts import ModelInfo, Precision
from steps.validate.baseline_option import Baseline
from steps.validate.options import ValidateOptions


def against(baseline: Baseline, options: ValidateOptions) -> ValidateOptions:
    """With the baseline's own limits. `min_score` does not excuse a drop below it."""
    own = baseline.model_dump(include={"max_drop", "min_agreement", "min_cosine"}, exclude_none=True)
    return options.model_copy(update=own | {"min_score": None})


def coarser(*infos: ModelInfo) -> Precision:
    return max((info.precision for info in infos), key=get_args(Precision).index)


def of_baseline(gate: Gate) -> Gate:
    """A failure then points at the recipe's `baseline`, where its limits are set."""
    hint = gate.hint and f"{gate.hint} That limit can be set under `baseline` too."
    return gate.model_copy(update={"option": "baseline", "hint": hint})
