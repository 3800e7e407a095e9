"""How token vectors become a sentence's: sentence-transformers' pooling, dense and normalise modules."""

from collections.abc import Callable, Iterable
from typing import Any, get_args

from engine import Json, StepError
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.sentence_keys import ACCOUNTS, EMBEDDING, POOLING_FLAGS, note_unknown, off_default
from steps.checkpoint.store import SentenceModule
from steps.model.encoder import Activation, Norm, Pool, Residual, Round, Stage, Stages, Truncate, UnitLength
from steps.model.roles import OutputPrecision, Pooling
from steps.tasks.parts.task import HeadOptions
from steps.text.keys import refuse_other_embeddings

_TORCH_ACTIVATIONS: dict[str, Activation] = {
    "Identity": "identity",
    "Tanh": "tanh",
    "ReLU": "relu",
    "GELU": "gelu",
    "SiLU": "silu",
    "Sigmoid": "sigmoid",
}
_LAYERS = ("Dense", "LayerNorm")
_TORCH_EPSILON = 1e-5
_CLS_AFTER_PROMPT = (5, 4)
"""From this version of sentence-transformers on, `include_prompt: false` moves `cls` too."""
_EMPTY_PROMPT_IS_NONE = (5, 0)
_WAY_OUT = "Export with `task: feature-extraction`, and apply that module to the token vectors yourself."


def embedding_stages(checkpoint: OpenCheckpoint, options: HeadOptions) -> tuple[Stages, int]:
    """The checkpoint's own modules, except where the options say otherwise, and the embedding's width."""
    if options.pooling is None:  # With it, the user asks for another embedding than the library's.
        refuse_other_embeddings(checkpoint.folder / "tokenizer", "Export with `task: feature-extraction`.")
    modules = _acting_modules(checkpoint)
    trained = modules.pop(0).config if modules and modules[0].kind == "Pooling" else None
    own_normalize = bool(modules) and modules[-1].kind == "Normalize"
    layers = modules[:-1] if own_normalize else modules
    refuse_modules(
        modules if trained is None else (module for module in layers if module.kind not in _LAYERS),
        "come Pooling, any number of Dense and LayerNorm, and Normalize",
    )
    pool = _pool(checkpoint, trained, options.pooling)
    width = checkpoint.config.get("hidden_size") * len(pool.modes)
    stages, width = layer_stages(checkpoint, layers, width, "pooling" if options.pooling else None)
    is_unit = own_normalize if options.normalize is None else options.normalize
    ending, width = _ending(checkpoint, options, width, is_unit=is_unit)
    return (pool, *stages, *ending, *_rounding(options.output_precision, ending, width)), width


def layer_stages(
    checkpoint: OpenCheckpoint, modules: list[SentenceModule], width: int, option: str | None = None
) -> tuple[Stages, int]:
    """Those of modules that have weights, on vectors of `width`, and the width that they end with."""
    contents, stages = checkpoint.contents, list[Stage]()
    for number, module in enumerate(modules):
        name = f"dense.{number}"
        if (taken := contents.size(f"{name}.weight", 0)) != width:
            raise StepError(
                f"{contents.source_name(f'{name}.weight')} takes {taken} values, but is given {width}",
                hint="Check that what comes before this module is what it was trained with.",
                option=option,
            )
        width = contents.size(f"{name}.weight", -1)
        if module.kind == "LayerNorm":
            stages.append(Norm(checkpoint.tensor(f"{name}.weight"), checkpoint.bias(name), _TORCH_EPSILON))
            continue
        path = str(module.config.get("activation_function", "torch.nn.Tanh"))
        linear = checkpoint.linear(name)
        activation = torch_activation(path, f"a Dense module has activation_function: {path}", _WAY_OUT)
        if module.config.get("use_residual"):
            shortcut = checkpoint.linear(f"{name}.shortcut") if taken != width else None
            stages.append(Residual(linear, activation, shortcut))
        else:
            stages += [linear, activation]
    return tuple(stages), width


def refuse_modules(modules: Iterable[SentenceModule], known: str) -> None:
    """`known` says what may follow the encoder instead."""
    for module in modules:
        raise StepError(
            f"modules.json has a {module.kind} module where it is not implemented: after the encoder {known}",
            hint=_WAY_OUT,
        )


def torch_activation(path: str, said: str, hint: str) -> Activation:
    """`path` is a class's, and `said` tells where it stands."""
    name = path.rpartition(".")[2]
    if not path.startswith("torch.") or name not in _TORCH_ACTIVATIONS:
        raise StepError(f"{said}, which is not implemented", hint=hint)
    return _TORCH_ACTIVATIONS[name]


def _pool(checkpoint: OpenCheckpoint, trained: Json | None, wanted: Pooling | None) -> Pool:
    modes = _choose_pooling(trained, wanted, checkpoint.note)
    if wanted or not trained or trained.get("include_prompt") is not False:
        return Pool(modes)
    _check_empty_prompts(checkpoint)
    settings = checkpoint.contents.sentence_settings
    is_older = settings.saved_before(_CLS_AFTER_PROMPT)
    if is_older and {"cls", "max"} <= set(modes) and any(settings.prompts.values()):
        raise StepError(
            "with include_prompt: false, sentence-transformers before 5.4 overwrites the cls vector with "
            "-1e9 as it takes the max, so there is no sound embedding to reproduce",
            hint="Save the model again with a later version, or choose one mode with export's `pooling`.",
        )
    return Pool(modes, "output_mask", first_is_counted=not is_older)


def _check_empty_prompts(checkpoint: OpenCheckpoint) -> None:
    """Of a pooling that leaves the prompt out."""
    settings = checkpoint.contents.sentence_settings
    if not settings.saved_before(_EMPTY_PROMPT_IS_NONE):
        return
    for name in (name for name, prompt in settings.prompts.items() if not prompt):
        habit = (
            f"with include_prompt: false, the empty prompt {name!r} makes sentence-transformers before 5.0 "
            "leave each text's first token out"
        )
        if name == settings.prompt_name:
            raise StepError(
                f"default_prompt_name is ambiguous: {habit}, but later versions pool it",
                hint="Remove that key from config_sentence_transformers.json to pool every token.",
            )
        checkpoint.note(f"{habit}; the release pools it, as later versions do")


def _ending(
    checkpoint: OpenCheckpoint, options: HeadOptions, width: int, *, is_unit: bool
) -> tuple[Stages, int]:
    """The cut and the scaling, in their order, and the width that is left."""
    unit: Stages = (UnitLength(),) if is_unit else ()
    if (options.truncate_dim or 0) > width:
        raise StepError(
            f"truncate_dim is {options.truncate_dim}, but the embedding has {width} values",
            hint=f"Set it to {width} or less.",
            option="truncate_dim",
        )
    kept = options.truncate_dim or checkpoint.contents.sentence_settings.truncate_dim or width
    if kept >= width:
        return unit, width
    checkpoint.note(f"the embedding is the first {kept} of {width} values, as truncate_dim says")
    # With its own truncate_dim, sentence-transformers cuts what its Normalize module gives.
    is_cut_first = options.normalize or options.truncate_dim
    return ((Truncate(kept), *unit) if is_cut_first else (*unit, Truncate(kept))), kept


def _rounding(precision: OutputPrecision | None, ending: Stages, width: int) -> Stages:
    if precision is None or precision == "float32":
        return ()
    if precision == "int8" and UnitLength() not in ending:
        raise StepError(
            "int8 holds values from -1 to 1, but this embedding is not normalised",
            hint="Add `normalize: true`.",
            option="output_precision",
        )
    if precision == "binary" and width % 8:
        raise StepError(
            f"the embedding has {width} values, which do not fill whole bytes",
            hint="Set `truncate_dim` to a multiple of 8.",
            option="output_precision",
        )
    return (Round(precision),)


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
            if refused := off_default(kind, config):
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
    if wanted:
        modes = [*modes, *["include_prompt: false"] * (trained.get("include_prompt") is False)]
        if modes != [wanted]:
            note(f"pooling is {wanted}, but the checkpoint was trained with {' and '.join(map(str, modes))}")
        return (wanted,)
    if unknown := [mode for mode in modes if mode not in get_args(Pooling)]:
        raise StepError(
            f"the Pooling module asks for {unknown[0]}, which is not implemented",
            hint="Choose another with export's `pooling`, which changes the embeddings.",
        )
    return tuple(modes)
