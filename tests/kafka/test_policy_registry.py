"""The policies' topic."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sdgad_io.kafka.records import ProducerRecord
from sdgad_io.policies.files import write_policy
from sdgad_io.policies.policy import PolicyError
from sdgad_io.registry import policies
from sdgad_io.registry.policies import PolicyRegistry
from tests.kafka.harness.commands import command, settled, transact
from tests.policies import policy

LONG = policy(
    "blocked", lists={"blocked": {"field": "src", "values": [f"a{n}" for n in range(40_000)]}}
)


def store(registry, change):
    def edit(draft):
        live = draft.pointers.live
        draft.add(new := change(live and registry.policy(live)), "test")
        draft.make_live(new.version)
        return new

    return registry.edit(edit)


def add(registry, value):
    return store(registry, lambda live: live.with_listed("blocked", [value], True))


def reopened(site):
    settled(site, PolicyRegistry(site.cluster).partition)
    return PolicyRegistry(site.cluster)


def test_additions_at_one_time_are_all_kept(site):
    store(PolicyRegistry(site.cluster), lambda _: LONG)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda value: add(PolicyRegistry(site.cluster), value), "uvwxyz"))
    registry = reopened(site)
    assert registry.policy(registry.pointers.live) == LONG.with_listed("blocked", "uvwxyz", True)
    assert len(registry.entries) == 7


def test_old_versions_go_with_the_pieces_that_only_they_have(site, monkeypatch):
    monkeypatch.setattr(policies, "KEPT", 2)
    registry = PolicyRegistry(site.cluster)
    versions = [store(registry, lambda _: LONG), *(add(registry, value) for value in "wxyz")]
    registry, kept = reopened(site), versions[-2:]
    assert [registry.policy(version) for version in registry.entries] == kept
    every, needed = ({d for v in some for d in v.digests["blocked"]} for some in (versions, kept))
    assert registry.pieces(every).keys() == needed < every
    assert registry.edit(lambda draft: draft.roll_back()) == kept[0].version
    with pytest.raises(PolicyError, match="no earlier live policy"):
        registry.edit(lambda draft: draft.roll_back())


def test_a_damaged_piece_is_noticed_and_any_push_that_has_it_mends_it(site, tmp_path):
    store(registry := PolicyRegistry(site.cluster), lambda _: LONG)
    damaged, next_one = add(registry, "x"), LONG.with_listed("blocked", ["y"], True)
    shared = min({*damaged.digests["blocked"]} & {*next_one.digests["blocked"]})
    transact(site, [ProducerRecord(site.topics.policies, b"a1", f"piece/{shared}".encode(), 0)])
    with pytest.raises(PolicyError, match=f"{damaged.version} .* is damaged. Push it again"):
        reopened(site).policy(damaged.version)
    write_policy(next_one, file := tmp_path / "policy.toml")
    command(site, "policy", "push", file)
    assert [reopened(site).policy(v.version) for v in (damaged, next_one)] == [damaged, next_one]
