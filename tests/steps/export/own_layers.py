"""Layers as a user would write them. The tests name this file in `layer`."""

import paddle
from paddle import nn


class Cnn(nn.Layer):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2D(3, 4, 3, padding=1), nn.BatchNorm2D(4), nn.PReLU(), nn.MaxPool2D(2), nn.Dropout(0.5)
        )
        self.classes = nn.Linear(4, 5)

    def forward(self, image):
        return self.classes(self.features(image).mean([2, 3]))


class Branches(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 2)
        self.register_buffer("offset", paddle.full([2], 0.5), persistable=False)

    def forward(self, x, optional=None, y=None, unused=None):
        return {"plain": self.linear(x) + self.offset, "both": self.linear(x * y), "odd": paddle.lgamma(y)}


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(138, 8, padding_idx=0)
        self.tags = nn.Linear(8, 3)

    def forward(self, pieces, keep):
        return self.tags(self.words(pieces) * keep.unsqueeze(-1).astype("float32"))


class Flattener(nn.Layer):
    """Works at one length only."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(20, 4)
        self.classes = nn.Linear(6 * 4, 3)

    def forward(self, input_ids):
        return self.classes(self.words(input_ids).flatten(1))


class Choice(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def forward(this, x):
        if x.sum() > 0:
            x = this.linear(x)
        return x * 2, (x.argmax(-1), None)


class Warp(nn.Layer):
    def forward(self, image, grid):
        return nn.functional.grid_sample(image, grid)


class Moody(nn.Layer):
    """Its trace computes something else than it does."""

    def forward(self, x):
        return x * (1.0 if paddle.in_dynamic_mode() else 1.01)


def broken():
    return nn.Linear(3, {}["width"])


class Misread(nn.Layer):
    """Ops that paddle2onnx, left to itself, converts wrongly or not at all."""

    def __init__(self):
        super().__init__()
        self.each = nn.LayerList(
            [
                nn.GELU(approximate=True),
                nn.LeakyReLU(0.2),
                nn.Pad2D(1, value=0.5),
                nn.GroupNorm(1, 3, epsilon=0.1),
                nn.Softplus(),
                nn.Upsample(scale_factor=2),
            ]
        )
        self.recurrent = nn.GRU(6, 2)

    def forward(self, image):
        return [*(layer(image) for layer in self.each), self.recurrent(image[:, 0])[0]]


class Turn(nn.Layer):
    def forward(self, image):
        return image.transpose([0, 1, 3, 2])


class Squarish(nn.Layer):
    """Its trace takes the width for the height."""

    def forward(self, image):
        return image.sum([2, 3]) / paddle.shape(image)[2 if paddle.in_dynamic_mode() else 3].astype("float32")


class Masked(Moody):
    def forward(self, x):
        return paddle.concat([super().forward(x), x - 1e9], 1)


class Noisy(nn.Layer):
    def forward(self, x):
        return nn.functional.dropout(x.tile([1, 20]))


class Ruined(nn.Layer):
    def forward(self, x):
        return paddle.log(-1 - x * x)


class Keywords(nn.Layer):
    def forward(self, **inputs):
        return inputs["x"] - inputs["y"]


class Decorated(nn.Layer):
    @paddle.jit.to_static(full_graph=True)
    def forward(self, x):
        return x * 2


class Tied(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(3, 3)
        self.third = nn.Linear(3, 3)
        self.third.weight = self.first.weight

    def forward(self, x):
        if paddle.in_dynamic_mode():
            assert len(x) < 10, "too many rows"
        return self.third(self.first(x))


class Patches(nn.Layer):
    """Its free axis must be a multiple of 5, which generated inputs are not."""

    def forward(self, x):
        return x.reshape([0, -1, 5]).sum(-1)


class Unlisted(nn.Layer):
    """A plain list hides its layers from `state_dict`, so their weights stay random."""

    def __init__(self):
        super().__init__()
        self.first = nn.Linear(3, 3)
        self.rest = [nn.Linear(3, 3)]

    def forward(self, x):
        return self.rest[0](self.first(x))
