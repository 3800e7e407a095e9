"""What each library calls the canonical tensors.

`{p}` is the prefix that the encoder gains inside a model with a head, `{i}` a layer's number, `*` any text.
"""

from dataclasses import dataclass, field, replace

from steps.checkpoint.tensors import Shapes, part_shapes, template

Names = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Naming:
    names: Names
    """Each canonical tensor's spellings, the usual one first."""
    encoder_scopes: tuple[str, ...]
    """An unknown tensor that starts like this would change the encoder's arithmetic."""
    transposed: bool = False
    """Linear weights are [out, in]."""
    slices: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For a tensor that is stored side by side with others: which it is, and of how many."""
    switches: dict[str, str] = field(default_factory=dict)
    """For a tensor that a model may lack: the config's key that says whether it has it."""
    lacks: tuple[str, ...] = ()
    """Tensors that no model has: those of single layers, and heads that `classifier` does not stand for."""
    optional: tuple[str, ...] = ()
    """Tensors that only some models have. The family asks for them where the config does."""
    ignored: tuple[str, ...] = ()
    """How the names end of stored tensors that the library does not load."""
    shares_keys: bool = False
    """Keys and values may have fewer heads than queries."""

    def plus(self, names: Names) -> "Naming":
        return replace(self, names=self.names | names)

    def without(self, *names: str) -> "Naming":
        return replace(self, names={key: own for key, own in self.names.items() if key not in names})

    def spell(self, name: str, prefix: str) -> list[str]:
        """The library's spellings of a canonical tensor such as `layers.3.key.bias`."""
        number = name.split(".")[1] if name.startswith("layers.") else ""
        return [own.format(p=prefix, i=number) for own in self.names.get(template(name), ())]

    def shapes(self, part: str, layers: int) -> Shapes:
        """Those of a part's tensors that the library has."""
        shapes = part_shapes(part, layers).items()
        return {
            name: axes if self.shares_keys else tuple(axis.replace("keys", "attention") for axis in axes)
            for name, axes in shapes
            if template(name) in self.names and name not in self.lacks
        }


def modules(own_names: dict[str, str], weight: str = ".weight", bias: str = ".bias") -> Names:
    """The weight and bias of each module. A suffix may list alternatives: `.weight|.gamma`."""
    return {
        f"{name}.{kind}": tuple(own + suffix for suffix in suffixes.split("|"))
        for name, own in own_names.items()
        for kind, suffixes in (("weight", weight), ("bias", bias))
    }


def weights(own_names: dict[str, str]) -> Names:
    """For modules that never have a bias."""
    return {f"{name}.weight": (f"{own}.weight",) for name, own in own_names.items()}


def side_by_side(*names: str) -> dict[str, tuple[int, int]]:
    """The `slices` of a layer's modules that are stored as one, in this order."""
    return {
        f"layers.{{i}}.{name}.{kind}": (index, len(names))
        for index, name in enumerate(names)
        for kind in ("weight", "bias")
    }


def layer(scope: str, **modules: str) -> dict[str, str]:
    return {f"layers.{{i}}.{name}": scope + own for name, own in modules.items()}


def torch_norms(own_names: dict[str, str]) -> Names:
    # Checkpoints that began in TensorFlow keep its names.
    return modules(own_names, ".weight|.gamma", ".bias|.beta")
