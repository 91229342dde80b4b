"""The reader's own systems: the producers of `payments` and `chargebacks`, on a real broker."""

import csv
import json
import time

from confluent_kafka.admin import NewTopic

from tests.kafka.harness.commands import objects
from tests.kafka.harness.site import Site, backtest, wait_until

# Rows of the file that the first guide simulates. The topic's backlog overlaps the export.
EXPORT, BACKLOG = range(20_000), range(19_000, 24_000)
RENAMED, MENDED, REST = range(24_000, 24_400), range(24_400, 25_400), range(25_400, 30_000)


class Bank:
    """Its methods are the steps that happen meanwhile, under the names that the pages give them."""

    def __init__(self, broker, terminal):
        self._terminal, self._folder = terminal, terminal.folder
        self._site = Site(broker, terminal.folder, partitions=0)

    def payments_arrive(self):
        topics = [NewTopic("payments", 1, -1), NewTopic("chargebacks", 1, -1)]
        for outcome in self._site.cluster.admin.create_topics(topics).values():
            outcome.result()
        wait_until(lambda: "payments" in self._site.cluster.partition_counts(), "the topic")
        self._pay(BACKLOG)

    def the_site_catches_up(self, prefix="sdgad"):
        def caught_up():
            time.sleep(0.5)
            (status,) = objects(self._site, "status", "--prefix", prefix)
            return status["started"] and not any(role["lag"] for role in status["roles"].values())

        wait_until(caught_up, f"{prefix} to catch up")

    def the_second_site_catches_up(self):
        self.the_site_catches_up("cards")

    def the_shop_catches_up(self):
        self.the_site_catches_up("shop")

    def serve_follows_the_policy(self):
        versions = objects(self._site, "policy", "list", "--prefix", "shop")
        (live,) = (each["version"] for each in versions if each["status"] == "live")
        wait_until(lambda: live in self._terminal.fetch("8081/metrics"), "the new policy")

    def its_alerts_are_the_backtests(self):
        lines = (self._folder / "simulated.csv").read_text().splitlines(keepends=True)
        header = (self._folder / "payments.csv").read_text().splitlines(keepends=True)[0]
        (whole := self._folder / "whole.csv").write_text("".join([header, *lines[1:]]))
        scores = backtest(whole, self._folder / "model", self._folder / "whole-scores.csv")
        live = list(scores.items())[EXPORT.stop : BACKLOG.stop]
        flagged = [id_ for id_, (_, flagged) in live if flagged]
        alerts = [json.loads(alert)["id"] for alert in self._site.committed("sdgad.alerts")]
        assert flagged
        assert sorted(alerts) == flagged

    def a_producer_renames_two_fields(self):
        self._pay(RENAMED[:2], time_field="timestamp")
        self._pay(RENAMED[2:], amount_field="amt")
        self.the_site_catches_up()

    def the_producer_is_mended(self):
        self._pay(MENDED)
        self.the_site_catches_up()

    def chargebacks_arrive(self):
        rows = self._rows(range(EXPORT.stop, MENDED.stop))
        self._site.send("chargebacks", [{"txn": row["id"]} for row in rows if row["label"] == "1"])

    def both_sites_pass_the_handover(self):
        self._pay(REST)
        self.the_site_catches_up()
        self.the_site_catches_up("sdgad2")

    def the_worker_is_stopped(self):
        self._terminal.stop("worker")

    def the_trainer_is_stopped(self):
        self._terminal.stop("trainer")

    def _rows(self, numbers):
        with (self._folder / "simulated.csv").open() as lines:
            return list(csv.DictReader(lines))[numbers.start : numbers.stop]

    def _pay(self, numbers, time_field="created_at", amount_field="amount"):
        payments = [
            {
                "txn": row["id"],
                "payer": row["src"],
                "payee": row["dst"],
                time_field: int(row["time"]),
                amount_field: float(row["amount"]),
                "category": row["category"],
            }
            for row in self._rows(numbers)
        ]
        self._site.send("payments", payments)
