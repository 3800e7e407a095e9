"""Prints docs/families.md, by trying each task and each back end on each family's fixture."""

import pkgutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from engine import StepError
from steps import backends
from steps.backends.shared.lower import lower
from steps.checkpoint.config import LIBRARY_NAMES, Library
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.resolve import describe_blocks, resolve
from steps.checkpoint.store import StoredTensor
from steps.checkpoint.tensors import PARTS
from steps.families import families
from steps.onnx.description import FUSED_OPSET, whole
from steps.sources.encoder.heads import choose_task
from steps.sources.encoder.plan import open_checkpoint, plan_model
from steps.tasks import all_tasks
from tests.checkpoints import fixture_of, loaded

# The recipes that `make test-models` holds to transformers, by their family.
REAL = {
    "bert": ["minilm", "e5-small-v2", "bert-ner", "ms-marco-reranker"],
    "distilbert": ["distilbert-sst2", "distilbert-squad"],
    "llama": ["smollm2"],
    "modernbert": ["modernbert-base"],
    "mpnet": ["mpnet"],
    "roberta": ["roberta-base"],
    "t5": ["t5-small"],
    "xlm-roberta": ["xlm-roberta-base"],
}
PAGE = """# Families

`make generated` writes this page from the code.
[Checkpoints](checkpoints.md#families) says what to know of each.

Every family has the tasks {untrained}, and `late-interaction`
where ColBERT's files come with it. The others need a trained head.
Each family has a tiny fixture with random weights, though not for each of its heads.
Only those with a recipe in the last column were run on real weights.
The back ends are what `export` writes (plain), the two [fused layouts](fusion.md#layouts), and the
[compiled](compile.md) model (native).

| Library | `model_type` | Tasks with a head | Back ends | Real weights |
|---|---|---|---|---|
{rows}
"""


def _tasks(folder: Path) -> list[str]:
    """Those that a checkpoint would have with every head that its library names, of one label or two."""
    checkpoint, found = open_checkpoint(folder, lambda _: None), set()
    resolve(checkpoint)
    is_decoder = describe_blocks(checkpoint)[0].attention.causal
    for classes, labels in product([None, ["ForCausalLM"]] if is_decoder else [None], [1, 2]):
        checkpoint.config.values["architectures"] = classes
        for name in all_tasks().keys() - _of_every_family():
            with suppress(StepError):
                found.add(choose_task(name, _with_every_head(checkpoint, labels)))
    return sorted(found)


def _with_every_head(checkpoint: OpenCheckpoint, size: int) -> OpenCheckpoint:
    contents, naming = checkpoint.contents, checkpoint.family.naming
    every = {
        name: StoredTensor(source_name=contents.source_name(name), shape=(size,) * len(axes))
        for part in PARTS.keys() - {"decoder"}
        for name, axes in naming.shapes(part, contents.layers).items()
        if name not in naming.optional
    }
    return replace(
        checkpoint, contents=contents.model_copy(update={"tensors": every, "decoder_is_words": True})
    )


def _of_every_family() -> list[str]:
    return sorted(name for name, task in all_tasks().items() if not (task.is_trained or task.is_specialised))


def _back_ends(folder: Path) -> list[str]:
    plan, found = plan_model(folder, lambda _: None), []
    for module in pkgutil.iter_modules(backends.__path__):
        with suppress(StepError):
            if not module.ispkg:
                lower(whole(plan.encoder, plan.info.inputs, FUSED_OPSET), module.name)
                found.append(module.name)
    return found


def _abilities(library: Library, model_type: str) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as work:
        folder = loaded(Path(work), fixture_of(library, model_type)).folder
        return ", ".join(_tasks(folder)) or "None", ", ".join(_back_ends(folder))


def _rows() -> Iterator[str]:
    """Families that agree in every column share a row."""
    alike = defaultdict(list)
    for library, model_type in sorted(families(), key=lambda name: (name[0] != "huggingface", name)):
        recipes = REAL.get(model_type, []) if library == "huggingface" else []
        real = ", ".join(f"[{name}](../recipes/{name}.yaml)" for name in recipes) or "Fixtures alone"
        alike[LIBRARY_NAMES[library], *_abilities(library, model_type), real].append(f"`{model_type}`")
    for (name, *others), model_types in alike.items():
        yield f"| {' | '.join([name, ', '.join(model_types), *others])} |"


def page() -> str:
    untrained = (f"`{name}`" for name in _of_every_family())
    return PAGE.format(untrained=" and ".join(untrained), rows="\n".join(_rows()))


if __name__ == "__main__":
    print(page(), end="")
