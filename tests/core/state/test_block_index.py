import numpy as np
import pytest

from sdgad_core.state.block_index import BYTES_PER_ID, BlockIndex


@pytest.mark.parametrize("first", [0, 2**24 - 40], ids=["from the start", "as the numbers wrap"])
def test_it_finds_the_blocks_that_it_keeps_in_bounded_memory(first):
    index, blocks = BlockIndex(), np.random.default_rng(0).integers(-(2**63), 2**63, (100, 300))
    blocks[:, 0] = 0  # one digest is in them all
    index.first = first
    for number, digests in enumerate(blocks, first):
        index.add(digests, number)
        index.first = max(number - 9, first)
        assert index._slots.nbytes <= BYTES_PER_ID * 11 * 300
    kept = [*range(first + 90, first + 100)]
    assert [index.holding(digests[1:]) for digests in blocks] == [[]] * 90 + [[n] for n in kept]
    assert all(index.holding(np.array([digest])) == kept[:1] for digest in blocks[90, 1:])
    assert index.holding(np.array([0])) == kept
