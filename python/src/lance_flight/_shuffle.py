"""An epoch's order, computed row by row so that it takes no memory."""

import hashlib

_WORD = 2**64 - 1
_ROUNDS = 6


class Permutation:
    """A seeded shuffle of range(size): a Feistel network, repeated until its result is in range."""

    def __init__(self, size: int, seed: str) -> None:
        self._size = size
        self._half_bits = max((size - 1).bit_length() + 1, 8) // 2
        digest = hashlib.sha512(seed.encode()).digest()
        self._keys = [int.from_bytes(digest[8 * i : 8 * i + 8], "little") for i in range(_ROUNDS)]

    def __getitem__(self, place: int) -> int:
        bits, mask = self._half_bits, (1 << self._half_bits) - 1
        while True:
            left, right = place >> bits, place & mask
            for key in self._keys:
                mixed = (right + key) * 0x9E3779B97F4A7C15 & _WORD
                mixed = (mixed ^ mixed >> 32) * 0xBF58476D1CE4E5B9 & _WORD
                left, right = right, left ^ mixed >> (64 - bits)
            place = left << bits | right
            if place < self._size:
                return place


def fraction(place: int, seed: str) -> float:
    """A seeded number from 0 up to 1 for each place."""
    digest = hashlib.blake2b(f"{seed}/{place}".encode(), digest_size=4).digest()
    return int.from_bytes(digest, "little") / 2**32
