"""A request to forget a --bipartite site's payee, through rebuilds of either kind."""

import time
from contextlib import ExitStack

from tests.kafka.harness.commands import command
from tests.kafka.harness.site import Site, wait_until
from tests.kafka.test_erasure import history, ids, payment


def test_it_reaches_a_site_of_one_id_space_and_spares_the_payer_of_that_name(broker, tmp_path):
    def start(flag, *inputs):
        site = sites.enter_context(Site(broker, tmp_path, partitions=1))
        site.folder = tmp_path / site.prefix
        site.folder.mkdir()
        site.environment["SDGAD_INPUT_TOPICS"] = ",".join(inputs or site.add_inputs(1))
        site.worker("--numeric", "amount", flag)
        return site

    def pay(site, id_, src):
        site.send(bank, [payment(id_, src, time.time())])
        wait_until(lambda: history(site, src), f"the payment of {src}")

    with ExitStack() as sites:
        first = start("--bipartite")
        bank = first.environment["SDGAD_INPUT_TOPICS"]
        pay(first, "1", "shop-2")
        pay(first, "2", "ann")  # to the payee shop-2
        command(first, "forget", "shop-2", "--side", "dst")
        assert first.workers[0].terminate() == 0

        for flag, left in ("--bipartite", ids("1")), ("--no-bipartite", None):
            rebuilt = start(flag, bank, first.topics.interactions)
            pay(rebuilt, flag, f"after {flag}")
            assert history(rebuilt, "shop-2") == left
            assert rebuilt.workers[0].terminate() == 0
