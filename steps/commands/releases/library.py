"""A compiled release's library is code, so it is checked before it is loaded."""

from pathlib import Path

from engine import EngineError, Json, digest_file
from engine.commands import UsageError
from steps.kernels.trust import is_own
from steps.targets import TARGETS, library_name, this_machine


def checked_library(release: Path, entry: Json, trusted: bool) -> Path | None:
    """None for a model that needs no library."""
    if not (kernels := entry["runtime"].get("kernels")):
        return None
    target = next((each for each in TARGETS if each == this_machine() and each in kernels["libraries"]), None)
    if target is None:
        raise EngineError(
            f"{release} is compiled for {' and '.join(kernels['libraries'])}, and this is {this_machine()}",
            hint="Run it there, add this machine to compile's `targets`, or release the model from quantize.",
        )
    library = release / library_name(target)
    if not library.is_file() or (digest := digest_file(library)) != entry["files"].get(library_name(target)):
        raise EngineError(
            f"{library} is missing, or is not the file that the manifest lists, so it was not run",
            hint="Build or fetch the release again.",
        )
    if not (trusted or is_own(target, digest)):
        raise UsageError(
            f"{library} is native code that this installation did not build, so it was not run",
            hint="If you trust where the release came from, give --trust-library.",
        )
    return library
