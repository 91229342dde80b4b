import json

from sdgad_cli.output.folding import AlertGrouper
from sdgad_io.values.parsing import iso_time
from sdgad_schemas.messages.alerts import Alert

MINUTE = 60_000_000


def alert(minute, src="ann", dst="shop", score=0.5):
    return Alert(
        id=f"{src}@{minute}",
        score=score,
        flagged=True,
        late=False,
        model="m",
        src=src,
        dst=dst,
        time=iso_time(minute * MINUTE),
        threshold=0.5,
        features={},
        passthrough={},
        reasons=[],
        schema_version=1,
    )


def test_a_fold_runs_for_the_period_from_its_first_alert_in_whatever_order_they_come():
    alerts = [alert(65), alert(56, "bob"), alert(55), alert(64, score=0.9), alert(58), alert(74)]
    groups = AlertGrouper(10 * MINUTE, "src").add(alerts)
    assert [group.ids for group in groups] == [
        ["ann@55", "ann@58", "ann@64"],
        ["bob@56"],
        ["ann@65", "ann@74"],
    ]
    assert (groups[0].last_time, groups[0].top_score) == (64 * MINUTE, 0.9)


def test_many_payers_of_one_account_fold_by_dst():
    (group,) = AlertGrouper(10 * MINUTE, "dst").add([alert(1, "ann"), alert(2, "bob")])
    assert (group.account, group.ids) == ("shop", ["ann@1", "bob@2"])


def test_alerts_without_a_payee_fold_by_src_and_never_by_dst():
    cash = [alert(1, dst=None), alert(2, dst=None)]
    assert [len(group.ids) for group in AlertGrouper(10 * MINUTE, "src").add(cash)] == [2]
    groups = AlertGrouper(10 * MINUTE, "dst").add(cash)
    assert [group.ids for group in groups] == [["ann@1"], ["ann@2"]]
    assert json.loads(groups[0].as_json())["dst"] is None


def test_repeats_of_a_fold_that_was_shown_are_told_once_its_period_is_over():
    grouper = AlertGrouper(10 * MINUTE, "src")
    (shown,) = grouper.add([alert(20)])
    assert grouper.add([alert(25), alert(19)]) == []
    assert list(grouper.additions(closed_only=True)) == []
    grouper.add([alert(30, "bob")])
    assert list(grouper.additions(closed_only=True)) == [(shown, 2)]
    assert list(grouper.additions(closed_only=False)) == []
