"""Finds floats of seven or eight digits, such as a card's BIN, from the hashes of their text.

There are 99 million to try, too many for calls to xxhash. So XXH3's case of 9 to 16 bytes is
written out here, after its specification.
"""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from sdgad_core.compiling import compiled

_FLIP_LOW, _FLIP_HIGH = uint64(0x6782737BEA4239B9), uint64(0xAF56BC3B0996523A)
_PRIME = uint64(0x165667919E3779F9)
_POINT_ZERO = uint64(int.from_bytes(b".0", "little"))
_SIEVE = 1 << 18


def long_codes(hashes: NDArray[np.int64]) -> list[int]:
    """Each N for which one of `hashes` is that of the text `N.0`."""
    wanted = np.unique(hashes.view(uint64))
    sieve = np.zeros(_SIEVE, np.bool_)
    sieve[wanted % _SIEVE] = True
    quartets = np.array([b"%04d" % n for n in range(10**4)]).view("<u4").astype(uint64)
    return _search(wanted, sieve, quartets)


@compiled
def _search(
    wanted: NDArray[uint64], sieve: NDArray[np.bool_], quartets: NDArray[uint64]
) -> list[int]:
    """Text is held in little-endian words: `quartets[n]` is n's four digits."""
    found = []
    for head in range(100, 10**4):
        for tail in range(10**4):
            digits = quartets[head] | quartets[tail] << uint64(32)
            last = digits >> uint64(16) | _POINT_ZERO << uint64(48)
            if head < 1000:  # without its leading zero
                digest = _xxh3(digits >> uint64(8) | _POINT_ZERO << uint64(56), last, uint64(9))
            else:
                digest = _xxh3(digits, last, uint64(10))
            if sieve[digest % uint64(_SIEVE)]:
                place = np.searchsorted(wanted, digest)
                if place < len(wanted) and wanted[place] == digest:
                    found.append(head * 10**4 + tail)
    return found


@compiled
def _xxh3(first: uint64, last: uint64, length: uint64) -> uint64:
    """Of the text with these first and last eight bytes."""
    low, high = first ^ _FLIP_LOW, last ^ _FLIP_HIGH
    swapped = uint64(0)
    for shift in range(0, 64, 8):
        swapped = swapped << uint64(8) | low >> uint64(shift) & uint64(0xFF)
    digest = length + swapped + high + (low * high ^ _upper_product(low, high))
    digest = (digest ^ digest >> uint64(37)) * _PRIME
    return digest ^ digest >> uint64(32)


@compiled
def _upper_product(a: uint64, b: uint64) -> uint64:
    """The upper 64 of its 128 bits."""
    half, mask = uint64(32), uint64(0xFFFFFFFF)
    one = (a >> half) * (b & mask) + ((a & mask) * (b & mask) >> half)
    other = (a & mask) * (b >> half) + (one & mask)
    return (a >> half) * (b >> half) + (one >> half) + (other >> half)
