"""Whether payers and payees that share numbers are the same accounts."""

import numpy as np
import pytest

from sdgad_io.files import id_spaces
from sdgad_io.files.id_spaces import IdSpaceDetector, IdSpaces


def spaces_of(src, dst):
    detector = IdSpaceDetector()
    for page in np.array_split(np.stack([src, dst], axis=1).astype(str).astype(object), 5):
        detector.add(page)
    return detector.spaces()


def drawn(payers, payees):
    random = np.random.default_rng(0)
    return random.integers(payers, size=3000), random.integers(payees, size=3000)


@pytest.mark.parametrize("sizes", [(300, 600), (600, 40), (30, 60)])
def test_two_tables_that_are_each_numbered_from_the_start_are_two_spaces(sizes):
    assert spaces_of(*drawn(*sizes)) is IdSpaces.TWO


def test_people_who_pay_each_other_back_are_one_space_though_shops_only_receive():
    src, dst = drawn(300, 600)
    back = np.flatnonzero(dst < 300)[::10]
    assert spaces_of(np.append(src, dst[back]), np.append(dst, src[back])) is IdSpaces.ONE


def test_names_and_numbers_that_do_not_meet_raise_no_question():
    src, dst = drawn(300, 600)
    assert spaces_of(src, dst + 300) is IdSpaces.ONE
    assert spaces_of(np.char.add("a", src.astype(str)), dst) is IdSpaces.ONE


def test_equal_or_sparse_numberings_are_in_doubt():
    src, dst = drawn(300, 600)
    assert spaces_of(*drawn(300, 300)) is spaces_of(src * 1000, dst * 1000) is IdSpaces.IN_DOUBT


def test_the_first_payers_of_a_file_that_is_sorted_by_payer_are_not_taken_for_all(monkeypatch):
    monkeypatch.setattr(id_spaces, "_SAMPLE", 1500)
    src, dst = drawn(300, 300)
    assert spaces_of(np.sort(src), dst) is IdSpaces.IN_DOUBT
