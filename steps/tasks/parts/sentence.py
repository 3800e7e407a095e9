"""How token vectors become a sentence's: sentence-transformers' pooling, dense and normalise modules."""

from collections.abc import Callable
from typing import Any, get_args

from engine import Json, StepError
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.sentence_keys import ACCOUNTS, EMBEDDING, POOLING_FLAGS, note_unknown, off_default
from steps.checkpoint.store import SentenceModule
from steps.model.encoder import Activation, Pool, Stage, Stages, Truncate, UnitLength
from steps.model.roles import Pooling
from steps.tasks.parts.task import HeadOptions
from steps.text.keys import refuse_other_embeddings

_TORCH_ACTIVATIONS: dict[str, Activation] = {
    "Identity": "identity",
    "Tanh": "tanh",
    "ReLU": "relu",
    "GELU": "gelu",
    "SiLU": "silu",
}
_WAY_OUT = "Export with `task: feature-extraction`, and apply that module to the token vectors yourself."


def sentence_stages(checkpoint: OpenCheckpoint, options: HeadOptions) -> Stages:
    """The checkpoint's own modules, except where the options say otherwise."""
    contents, note, (pooling, normalize) = checkpoint.contents, checkpoint.note, options
    if pooling is None:  # With it, the user asks for another embedding than the library's.
        refuse_other_embeddings(checkpoint.folder / "tokenizer", "Export with `task: feature-extraction`.")
    modules = _acting_modules(checkpoint)
    trained = modules.pop(0).config if modules and modules[0].kind == "Pooling" else None
    own_normalize = bool(modules) and modules[-1].kind == "Normalize"
    dense = modules[:-1] if own_normalize else modules
    if misfits := modules if trained is None else [module for module in dense if module.kind != "Dense"]:
        raise StepError(
            f"modules.json has a {misfits[0].kind} module where it is not implemented: "
            "after the encoder come Pooling, any number of Dense, and Normalize",
            hint=_WAY_OUT,
        )
    modes = _choose_pooling(trained, pooling, note)
    stages: list[Stage] = [Pool(modes)]
    width = checkpoint.config.get("hidden_size") * len(modes)
    for number, module in enumerate(dense):
        name = f"dense.{number}.weight"
        if contents.size(name, 0) != width:
            raise StepError(
                f"{contents.source_name(name)} takes {contents.size(name, 0)} values, but is given {width}",
                hint="Check that the pooling is the one that this Dense module was trained with.",
                option="pooling" if pooling else None,
            )
        width = contents.size(name, 1)
        stages += [checkpoint.linear(f"dense.{number}"), _dense_activation(module.config)]
    unit: Stages = (UnitLength(),) if (own_normalize if normalize is None else normalize) else ()
    if (kept := contents.sentence_settings.truncate_dim or width) >= width:
        return *stages, *unit
    note(f"the embedding is the first {kept} of {width} values, as truncate_dim says")
    # sentence-transformers cuts what its Normalize module gives, but `normalize` promises unit length.
    return (*stages, Truncate(kept), *unit) if normalize else (*stages, *unit, Truncate(kept))


def _acting_modules(checkpoint: OpenCheckpoint) -> list[SentenceModule]:
    """Those that change the embedding."""
    acting: list[SentenceModule] = []
    for module in checkpoint.contents.sentence_modules:
        kind, config = module.kind, module.config
        written = config.get("module_output_name") or config.get("module_input_name") or EMBEDDING
        # Once the tokens are pooled, no module that is accepted reads anything but the embedding.
        if kind == "Dropout" or (kind == "Normalize" and acting and written != EMBEDDING):
            continue
        acting.append(module)
        if kind in ACCOUNTS:
            note_unknown(kind, config, f"the {kind} module", checkpoint.note)
            if kind != "Pooling" and (refused := off_default(kind, config)):
                raise StepError(f"a {kind} module has {refused[0]}, which is not implemented", hint=_WAY_OUT)
    return acting


def _choose_pooling(
    trained: Json | None, wanted: Pooling | None, note: Callable[[str], None]
) -> tuple[Pooling, ...]:
    if trained is None:
        if wanted is None:
            note("the checkpoint names no pooling; using the tokens' mean (export's `pooling` changes it)")
        return (wanted or "mean",)
    flagged: list[str] = [mode for flag, mode in POOLING_FLAGS.items() if trained.get(flag)]
    flagged += [key for key, on in trained.items() if on and "_mode_" in key and key not in POOLING_FLAGS]
    stated = trained.get("pooling_mode") or flagged or "mean"
    modes: list[Any] = stated if isinstance(stated, list) else [stated]
    modes = [*modes, *off_default("Pooling", trained)]
    if wanted:
        if modes != [wanted]:
            note(f"pooling is {wanted}, but the checkpoint was trained with {' and '.join(map(str, modes))}")
        return (wanted,)
    if unknown := [mode for mode in modes if mode not in get_args(Pooling)]:
        raise StepError(
            f"the Pooling module asks for {unknown[0]}, which is not implemented",
            hint="Choose another with export's `pooling`, which changes the embeddings.",
        )
    return tuple(modes)


def _dense_activation(config: Json) -> Activation:
    path = str(config.get("activation_function", "torch.nn.Tanh"))
    name = path.rpartition(".")[2]
    if not path.startswith("torch.") or name not in _TORCH_ACTIVATIONS:
        raise StepError(
            f"a Dense module has activation_function: {path}, which is not implemented", hint=_WAY_OUT
        )
    return _TORCH_ACTIVATIONS[name]
