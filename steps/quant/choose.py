"""Chooses a group's scales from what calibration saw."""

from dataclasses import replace

import numpy as np

from steps.artifacts import Precision
from steps.model.tensor import Array
from steps.quant.channels import Channels
from steps.quant.groups import Group, Origin
from steps.quant.plan import Int4, Int8
from steps.quant.smoothing import balanced_smoothing, outlier_smoothing

# A fixed range clips what calibration did not show, so it needs many tokens and some room.
_ROWS_FOR_A_FIXED_RANGE = 512
_HEADROOM = 1.125
_GELU_LOW = -0.18
_GELU_ZERO_POINT = 24
_LEVELS = 127
_ROWS_APART = 8
_SPIKE = 8  # Times the median channel's peak.
# Divided by this, a channel no longer counts towards a token's peak.
_MUTED = 2.0**24


def choose(group: Group, channels: Channels, precision: Precision, *, realistic: bool) -> Int8 | Int4:
    """`realistic` says that `channels` come from inputs like those that the model will see."""
    matrix = group.matrix
    if precision == "int4":
        return Int4(balanced_smoothing(channels, matrix), channels)
    choice = _int8(group.origin, channels, matrix, realistic)
    choice.smoothing[choice.apart] *= _MUTED
    return choice


def for_each_token(choice: Int8, matrix: Array) -> Int8:
    """For a back end that finds each token's own range and zero point, and so needs no fixed ones."""
    return replace(choice, smoothing=balanced_smoothing(choice.channels, matrix))


def _int8(origin: Origin | None, channels: Channels, matrix: Array, realistic: bool) -> Int8:
    apart = np.union1d(_huge_rows(matrix), _spikes(channels)) if origin == "spiky" else _huge_rows(matrix)
    if origin == "bounded" and realistic and channels.rows >= _ROWS_FOR_A_FIXED_RANGE:
        smoothing = outlier_smoothing(channels, matrix)
        low, high = min((channels.low / smoothing).min(), 0), max((channels.high / smoothing).max(), 0)
        span = high - low or 1
        step, zero_point = np.float32(span * _HEADROOM / 255), np.uint8(round(-low / span * 255))
        return Int8(smoothing, step, zero_point, None, True, apart, channels)
    # A scale for each token costs more operators, but after gelu the peak varies a hundredfold between
    # tokens, and a fixed range gives 6 to 8 times the error.
    smoothing = balanced_smoothing(channels, matrix)
    symmetric = Int8(smoothing, np.float32(1 / 127), np.uint8(128), np.float32(1e-20), True, apart, channels)
    if not _is_rectified(origin, channels):
        return symmetric
    # The negative side is short and known, so nearly all levels can serve the positive one. That holds
    # as long as no channel is amplified, and no token's peak is taken as less than `least_peak`.
    levels = 255 - _GELU_ZERO_POINT
    return replace(
        symmetric,
        smoothing=np.maximum(smoothing / np.median(smoothing), 1),
        step=np.float32(1 / levels),
        zero_point=np.uint8(_GELU_ZERO_POINT),
        least_peak=np.float32(-_GELU_LOW * levels / _GELU_ZERO_POINT),
        signed=False,
    )


def _is_rectified(origin: Origin | None, channels: Channels) -> bool:
    """A gelu that is spelt out shows itself by its minimum."""
    spelt_out = origin == "product" and _GELU_LOW <= channels.low.min() <= 0.9 * _GELU_LOW
    return bool((origin == "rectified" or spelt_out) and channels.high.max() >= 1)


def _huge_rows(matrix: Array) -> Array:
    """The rows to keep in float32: none, unless some column's step would be larger than its average weight.

    BERT has columns in which two or three weights are 300 times the average.
    """
    sizes = np.abs(matrix)
    averages = sizes.sum(axis=0) / np.maximum(np.count_nonzero(sizes, axis=0), 1)
    if (sizes.max(axis=0) <= _LEVELS * averages).all():
        return np.zeros(0, np.int64)
    excess = (sizes / np.where(averages > 0, averages, 1)).max(axis=1)
    return np.sort(np.argsort(-excess, kind="stable")[:_ROWS_APART])


def _spikes(channels: Channels) -> Array:
    """The channels that smoothing would turn into huge weights."""
    highest = np.argsort(-channels.peak, kind="stable")[:_ROWS_APART]
    return np.asarray(highest[channels.peak[highest] > _SPIKE * np.median(channels.peak)])
