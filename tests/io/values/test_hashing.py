"""Accounts have hashes of their own, whichever side they are on."""

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

from sdgad_core.events.batch import pairs
from sdgad_io.kafka.records import KIND_HEADER
from sdgad_io.site import control_records
from sdgad_io.values.hashing import Account, Hashing, hash_words


def dense_ids(length):
    """Runs of 1,000 at each place, and with the same digits eight places on, as XXH3 pairs them."""
    numbers = {n * 10**place for n in range(1000) for place in range(length)}
    numbers |= {number * (10**8 + 1) for number in numbers} | set(range(20_000))
    return [f"{number:0{length}}" for number in numbers if number < 10**length]


@pytest.mark.parametrize("length", range(1, 21))
def test_no_two_payers_or_payees_share_a_hash(length):
    names = dense_ids(length)
    nodes = np.append(hash_words(names), Hashing.APART.payees(names))
    assert len(np.unique(nodes)) == 2 * len(names)


def test_nor_do_they_across_lengths_or_in_a_long_run():
    names = [*map(str, range(200_000)), *(f"{n:08}" for n in range(200_000))]
    payers = hash_words(names)
    assert np.isin(Hashing.OVERLAPPING.payees(names), payers).sum() > 160_000
    assert len(np.unique(np.append(payers, Hashing.APART.payees(names)))) == 2 * len(names)


@pytest.mark.parametrize("hashing", [Hashing.JOINED, Hashing.APART])
def test_each_pair_of_numbered_accounts_has_its_own_hash(hashing):
    names = list(map(str, range(1000)))
    assert len(np.unique(pairs(hash_words(names)[:, None], hashing.payees(names)))) == 1000**2


def test_the_hashes_that_state_is_stored_under_never_change():
    found = {hashing: hashing.payees(["996"]).view(np.uint64).item() for hashing in Hashing}
    assert found == {
        Hashing.JOINED: xxh3_64_intdigest(b"996"),
        Hashing.OVERLAPPING: xxh3_64_intdigest(b"991"),
        Hashing.APART: 0x3E5FDB737A5B6C5A,
    }


@pytest.mark.parametrize("hashing", Hashing)
@pytest.mark.parametrize("side", ["src", "dst", None])
def test_a_request_names_the_same_account_on_every_site(hashing, side):
    request = control_records.forget_request("sdgad.erasures", Account.named("996", side))
    nodes = {"src": hash_words(["996"]).item(), "dst": hashing.payees(["996"]).item()}
    found = hashing.nodes(control_records.parse_request(request.headers[KIND_HEADER]))
    assert set(found) == ({nodes[side]} if side else set(nodes.values()))


@pytest.mark.parametrize(
    "mark", [b"forget 1 src", b"forget 1 2 both", b"probe 1 2", b"forget 1 " + b"9" * 19]
)
def test_a_garbled_request_is_none(mark):
    assert control_records.parse_request(mark) is None
