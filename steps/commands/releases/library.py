"""A compiled release's library is code, so it is checked before it is loaded."""

from pathlib import Path

from engine import EngineError, Json
from engine.commands import UsageError
from steps.kernels.trust import is_own
from steps.targets import TARGETS, library_name, this_machine


def checked_library(release: Path, entry: Json, trusted: bool) -> Path | None:
    """None for a model that needs no library. `open_release` has held the file to its digest."""
    if not (kernels := entry["runtime"].get("kernels")):
        return None
    target = next(
        (each for each in TARGETS if each == this_machine() and library_name(each) in entry["files"]), None
    )
    if target is None:
        raise EngineError(
            f"{release} is compiled for {' and '.join(kernels['libraries'])}, and this is {this_machine()}",
            hint="Run it there, add this machine to compile's `targets`, or release the model from quantize.",
        )
    library = release / library_name(target)
    if not (trusted or is_own(target, entry["files"][library_name(target)])):
        raise UsageError(
            f"{library} is native code that this installation did not build, so it was not run",
            hint="If you trust where the release came from, give --trust-library.",
        )
    return library
