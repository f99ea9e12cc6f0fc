"""What a heat map shows, whoever draws it: its cells, its colours and their limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gramsmith._display.text import shortened
from gramsmith._types import Array

MAX_CELLS = 500  # along one side: about the pixels that a panel gets
DISTINCT_CELLS = 300  # along one side: the most that each get a pixel of their own
ALL_LABELLED = 40  # more labels than this along one side would overlap
UNKNOWN_COLOUR = "#b9b9b9"
BEFORE_COLOUR, AFTER_COLOUR = "#c8553d", "#1f6fa8"
_SEQUENTIAL = ("#fbfcfe", "#cfe3f0", "#7fb4d6", "#2f7db5", "#123f6d")
_DIVERGING = ("#7a2415", "#c8553d", "#f0b49a", "#fbfcfe", "#a3cae3", "#2f7db5", "#123f6d")
_CHANGE = ("#7f4a07", "#d9922e", "#f3d5a0", "#fcfcfa", "#a5d8cd", "#35978f", "#064e46")
_SIZE = ("#fcfcfa", "#f8e7c6", "#efc378", "#cf7f1d", "#5c3303")

# A map of changes is too faint if less than this share of them reach this share of the largest.
_FAINT = 0.1
_ROOT_COLOURS = 33
_LABEL_WIDTH = 16
_MAX_SAMPLED = 1000
# In a large matrix a few outliers must not bleach the rest.
_COLOUR_QUANTILE = 0.995
# Negative entries this small beside the largest do not earn half of the colour scale.
_NEGLIGIBLY_NEGATIVE = 0.1
_INVISIBLE = 0.005  # the same for a small map, in which each cell is read
# Beyond this ratio between diagonal entries, the objects of small variance would be invisible.
_UNLIKE_VARIANCES = 100.0
# Changes this small beside the entries are a solver's last digits, and the filled entries make the better picture.
_UNCHANGED = 1e-5


@dataclass(frozen=True)
class ColourScale:
    colours: tuple[str, ...]  # evenly spaced from low to high
    low: float
    high: float
    clipped: bool = False  # whether some entry lies beyond the limits

    def shares(self, values: Array) -> Array:
        """Each value's place on the scale, from 0 to 1."""
        limit = self.high  # divided first, since the scale's width may overflow
        return np.asarray((np.clip(values, self.low, limit) / limit - self.low / limit) / (1 - self.low / limit))

    def palette(self, levels: int) -> Array:
        """Red, green and blue bytes of evenly spaced colours."""
        anchors = np.array([list(bytes.fromhex(colour[1:])) for colour in self.colours])
        places = np.linspace(0, len(anchors) - 1, levels)
        channels = [np.interp(places, np.arange(len(anchors)), channel) for channel in anchors.T]
        return np.asarray(np.column_stack(channels).round().astype(np.uint8))

    def deepened(self) -> "ColourScale":
        """The same scale with colours that deepen as the square root, which brings out small values."""
        places, palette = np.linspace(self.low / self.high, 1, _ROOT_COLOURS), self.palette(256)
        shares = self.shares(np.sign(places) * np.sqrt(np.abs(places)) * self.high)
        colours = palette[np.round(255 * shares).astype(int)]
        return replace(self, colours=tuple(f"#{colour.tobytes().hex()}" for colour in colours))


@dataclass(frozen=True)
class HeatMap:
    title: str
    values: Array
    scale: ColourScale
    keep_peaks: bool = False  # whether a cell that stands for several entries shows the largest, or a typical one
    grey: str = "unknown"  # what NaN stands for

    def reordered(self, order: Array) -> "HeatMap":
        return replace(self, values=self.values[np.ix_(order, order)])

    def cells(self) -> Array:
        """At most MAX_CELLS by MAX_CELLS values to draw."""
        n = len(self.values)
        if n <= MAX_CELLS:
            return self.values
        starts = np.arange(MAX_CELLS) * n // MAX_CELLS
        if not self.keep_peaks:
            return self.values[np.ix_(starts, starts)]
        return np.fmax.reduceat(np.fmax.reduceat(self.values, starts, 0), starts, 1)


def shown_positions(n: int) -> Array:
    """Evenly spread objects, few enough that their matrix can be built and drawn."""
    return np.linspace(0, n - 1, min(n, _MAX_SAMPLED)).round().astype(np.intp)


def _value_scale(*matrices: Array) -> ColourScale:
    positions = shown_positions(len(matrices[0]))
    small = len(positions) <= ALL_LABELLED
    # The diagonal of a large kernel towers over the rest, and says little.
    counts = np.ones((len(positions),) * 2, bool) if small else ~np.eye(len(positions), dtype=bool)
    sample = np.concatenate([matrix[np.ix_(positions, positions)][counts] for matrix in matrices])
    sample = sample[~np.isnan(sample)]
    largest = max(peak(matrix) for matrix in matrices)
    limit = largest if small or not sample.size else float(np.quantile(np.abs(sample), _COLOUR_QUANTILE))
    limit = limit or largest or 1.0
    if sample.size and sample.min() < -(_INVISIBLE if small else _NEGLIGIBLY_NEGATIVE) * limit:
        return ColourScale(_DIVERGING, -limit, limit, largest > limit)
    return ColourScale(_SEQUENTIAL, 0.0, limit, largest > limit)


def peak(values: Array) -> float:
    return float(np.fmax.reduce(np.abs(values), axis=None, initial=0.0))


def difference_map(title: str, difference: Array, grey: str = "filled in") -> HeatMap:
    n, limit = len(difference), peak(difference) or 1.0
    scale = ColourScale(_CHANGE, -limit, limit)
    if n > DISTINCT_CELLS:  # the colours of opposite signs would blend into mud
        title, difference, scale = f"{title}, in size", np.abs(difference), ColourScale(_SIZE, 0.0, limit)
    if n > ALL_LABELLED and np.count_nonzero(np.abs(difference) > _FAINT * limit) < _FAINT * n * n:
        scale = scale.deepened()
    return HeatMap(title, difference, scale, keep_peaks=n > DISTINCT_CELLS, grey=grey)


def value_maps(matrices: dict[str, Array]) -> tuple[list[HeatMap], bool]:
    """Maps on one colour scale, and whether they were put on the correlation scale of the last to be readable."""
    diagonal = list(matrices.values())[-1].diagonal()
    rescaled = bool((diagonal > 0).all() and diagonal.max() / _UNLIKE_VARIANCES > diagonal.min())
    if rescaled:
        root = np.sqrt(diagonal)
        matrices = {title: matrix / root / root[:, None] for title, matrix in matrices.items()}
    scale = _value_scale(*matrices.values())
    return [HeatMap(title, matrix, scale) for title, matrix in matrices.items()], rescaled


def change_maps(before: Array, after: Array) -> tuple[list[HeatMap], bool]:
    """Before, after and the change or else the filling; and whether they are on the correlation scale."""
    maps, rescaled = value_maps({"Before": before, "After": after})
    change = maps[1].values - maps[0].values
    filled = np.isnan(change)
    if filled.any() and peak(change) <= _UNCHANGED * maps[1].scale.high:
        third = HeatMap("Filled in", np.where(filled, maps[1].values, np.nan), maps[1].scale, grey="kept")
    else:
        third = difference_map("Change", change)
    return [*maps, third], rescaled


def axis_labels(n: int, name_of: Callable[[int], object]) -> tuple[range, list[str]]:
    """The objects that get a label on an axis, and those labels."""
    positions = range(0, n, 1 if n <= ALL_LABELLED else round_step(n, 8))
    return positions, [shortened(name_of(position), _LABEL_WIDTH) for position in positions]


def round_step(n: int, most: int) -> int:
    """The least of 1, 2, 5, 10, 20 and so on that covers n in at most `most` steps."""
    return next(int(step) for k in range(19) for step in (10**k, 2 * 10**k, 5 * 10**k) if n <= most * step)
