"""Check a config's sizes against the weights, and fill in those that it lacks."""

from engine import StepError
from steps.checkpoint.config import Config
from steps.checkpoint.store import Contents
from steps.checkpoint.tensors import PARTS, template
from steps.wording import bullets, some

# The tensor and the axis that show each size.
_SIZES = {
    "vocab_size": ("words", 0),
    "hidden_size": ("layers.0.output_norm.weight", 0),
    "max_position_embeddings": ("positions", 0),
    "type_vocab_size": ("token_types", 0),
    "task_type_vocab_size": ("task_types", 0),
    "embedding_size": ("projection.weight", 0),
    "relative_attention_num_buckets": ("relative_bias", 0),
}
_USUAL_HEAD_SIZE = 64


def settle_sizes(config: Config, contents: Contents) -> None:
    sizes = {key: place for key, place in _SIZES.items() if place[0] in contents.tensors}
    if not config.get("use_task_id"):
        sizes.pop("task_type_vocab_size", None)
    if not _is_narrowed(config, contents):
        widths = [f"layers.{i}.expand.weight" for i in range(contents.layers)]
        differing = (name for name in widths if contents.size(name, 1) != config.get("intermediate_size"))
        sizes["intermediate_size"] = (next(differing, widths[0]), 1)

    faults = _layer_faults(config, contents)
    for key, (name, axis) in sizes.items():
        size, source = contents.size(name, axis), contents.source_name(name)
        config.fill(key, size, f"from the shape of {source}")
        if config.get(key) not in (None, size):
            faults.append(f"{config.shown(key)}, but {source} shows {size}")
    expects_types = "token_types" in contents.naming.names and config.get("type_vocab_size")
    if expects_types and "token_types" not in contents.tensors:
        faults.append(
            f"{config.shown('type_vocab_size')}, but {contents.source_name('token_types')} is missing"
        )
    faults += _switch_faults(config, contents)
    if faults:
        raise StepError(
            f"{config.name} disagrees with the weights:{bullets(faults)}",
            hint="Check that the two belong to one model. If the weights are right, "
            "patch_config can `set` these keys, or `unset` them to take them from the weights.",
        )


def _layer_faults(config: Config, contents: Contents) -> list[str]:
    key = config.family.stored_layers
    config.fill(key, contents.layers, "the number of layers in the weights")
    stated = config.get(key)
    if stated == contents.layers:
        return []
    fault = f"{config.shown(key)}, but the weights have {contents.layers}"
    if stated > contents.layers:
        absent = [
            name
            for name in contents.naming.shapes("layers", contents.layers + 1)
            if name not in contents.tensors and template(name) not in contents.naming.optional
        ]
        fault += f" (the next layer lacks {some([contents.source_name(name) for name in absent])})"
    return [fault]


def _switch_faults(config: Config, contents: Contents) -> list[str]:
    """A library makes up a bias that the config asks for, and drops one that it does not."""
    faults: dict[str, str] = {}
    for part in PARTS:
        for name in contents.naming.shapes(part, contents.layers):
            key, has = contents.naming.switches.get(template(name)), name in contents.tensors
            if key and (has or name.replace(".bias", ".weight") in contents.tensors):
                config.fill(key, has, f"the weights {'have' if has else 'lack'} {contents.source_name(name)}")
                if config.get(key) != has:
                    state = "is there" if has else "is missing"
                    faults.setdefault(key, f"{config.shown(key)}, but {contents.source_name(name)} {state}")
    return list(faults.values())


def _attention_widths(contents: Contents) -> list[int]:
    return [contents.size(f"layers.{i}.query.weight", 1) for i in range(contents.layers)]


def _is_narrowed(config: Config, contents: Contents) -> bool:
    """Width pruning narrows attention and the feed-forward layers alike, and leaves the config as it was."""
    widths = [contents.size(f"layers.{i}.expand.weight", 1) for i in range(contents.layers)]
    stated = config.get("intermediate_size")
    if stated is None:
        return len(set(widths)) > 1
    return min(_attention_widths(contents)) < contents.size(*_SIZES["hidden_size"]) and max(widths) <= stated


def settle_heads(config: Config, contents: Contents) -> tuple[int, ...]:
    """How many attention heads each layer has."""
    if "relative_bias" in contents.tensors:
        source = contents.source_name("relative_bias")
        config.fill("num_attention_heads", contents.size("relative_bias", 1), f"from the shape of {source}")
    stated, hidden = config.get("num_attention_heads"), config.get("hidden_size")
    if stated is None:
        raise StepError(
            f"{config.name} has no {config.spelling('num_attention_heads')}, and the weights do not show it",
            hint=config.fix("num_attention_heads"),
        )
    widths = _attention_widths(contents)
    if set(widths) != {hidden}:
        _fill_pruned_head_size(config, widths)
    size = config.get("head_dim") or hidden / stated
    pruned = config.get("pruned_heads") or {}
    for i, width in enumerate(widths):
        expected = stated - len(pruned.get(i, ()))
        is_never_narrowed = "relative_bias" in contents.tensors or contents.naming.shares_keys
        exact = pruned or width == hidden or is_never_narrowed
        if size % 1 or width % size or (exact and width != expected * size):
            keys = [key for key in ("num_attention_heads", "head_dim", "pruned_heads") if config.get(key)]
            raise StepError(
                f"{config.name} has {', '.join(map(config.shown, keys))}, which does not fit the {width} "
                f"values of {contents.source_name(f'layers.{i}.query.weight')}",
                hint=config.fix(keys[-1]),
            )
    if "relative_bias" in contents.tensors and {contents.size("relative_bias", 1) * size} != set(widths):
        raise StepError(
            f"{config.says('num_attention_heads')}, but {contents.source_name('relative_bias')} "
            f"shows {contents.size('relative_bias', 1)}",
            hint=config.fix("num_attention_heads"),
        )
    return tuple(int(width // size) for width in widths)


def _fill_pruned_head_size(config: Config, widths: list[int]) -> None:
    """The config counts the heads from before pruning, as the libraries leave it, or those that are left."""
    if config.get("head_dim"):
        return
    stated, hidden = config.get("num_attention_heads"), config.get("hidden_size")
    before, after = hidden / stated, widths[0] / stated
    fits_before = before % 1 == 0 and all(width % before == 0 for width in widths)
    fits_after = after % 1 == 0 and len(set(widths)) == 1 and not config.get("pruned_heads")
    if fits_before and fits_after and after == _USUAL_HEAD_SIZE:
        raise StepError(
            f"{config.says('num_attention_heads')} and attention is pruned to {widths[0]} wide: that is "
            f"{stated} heads of {after:.0f}, or {widths[0] / before:.0f} heads of {before:.0f}",
            hint=f"Say how wide a head is. {config.fix('head_dim', f'{after:.0f}')}",
        )
    if fits_before or fits_after:
        size = int(before if fits_before else after)
        counts = ", ".join(str(width // size) for width in widths)
        config.fill("head_dim", size, f"attention is pruned, and at this size its layers have {counts} heads")
