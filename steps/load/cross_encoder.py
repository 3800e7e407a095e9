"""What sentence-transformers does to a cross-encoder's logits. A released model gives them as they are."""

from collections.abc import Callable

from engine import Json


def note_activation(config: Json, note: Callable[[str], None]) -> None:
    settings = config.get("sentence_transformers")
    stated = settings.get("activation_fn") if isinstance(settings, dict) else None
    stated = stated or config.get("sbert_ce_default_activation_function")
    if stated and (name := str(stated).rpartition(".")[2]) != "Identity":
        note(f"the model gives logits: apply {name} to them for the scores that sentence-transformers gives")
