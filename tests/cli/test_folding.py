from sdgad_cli.output.folding import Folder
from sdgad_io.values.parsing import iso_time
from sdgad_schemas.messages.events import Alert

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
    folds = Folder(10 * MINUTE, "src").add(alerts)
    assert [fold.ids for fold in folds] == [
        ["ann@55", "ann@58", "ann@64"],
        ["bob@56"],
        ["ann@65", "ann@74"],
    ]
    assert (folds[0].last_time, folds[0].top_score) == (64 * MINUTE, 0.9)


def test_many_payers_of_one_account_fold_by_dst():
    (fold,) = Folder(10 * MINUTE, "dst").add([alert(1, "ann"), alert(2, "bob")])
    assert (fold.account, fold.ids) == ("shop", ["ann@1", "bob@2"])


def test_repeats_of_a_fold_that_was_shown_are_told_once_its_period_is_over():
    folder = Folder(10 * MINUTE, "src")
    (shown,) = folder.add([alert(20)])
    assert folder.add([alert(25), alert(19)]) == []
    assert list(folder.untold(closed_only=True)) == []
    folder.add([alert(30, "bob")])
    assert list(folder.untold(closed_only=True)) == [(shown, 2)]
    assert list(folder.untold(closed_only=False)) == []
