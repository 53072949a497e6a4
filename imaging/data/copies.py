"""Former names of imaging.data.duplicates, until their callers have moved."""

from collections.abc import Iterator, Sequence

from imaging.data import spectra
from imaging.data.duplicates import _parse, connected
from imaging.data.duplicates import find_originals as originals
from imaging.data.duplicates import signature as spectrum
from imaging.data.duplicates import validate_signatures as as_vectors

__all__ = ["as_vectors", "connected", "matches", "originals", "spectrum"]


def matches(these: Sequence[str], those: Sequence[str]) -> Iterator[tuple[int, int]]:
    return spectra.matches(_parse(these)[0], _parse(those)[0])
