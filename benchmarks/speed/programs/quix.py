"""Quix Streams keeps the last L events of both endpoints. It runs no model and joins nothing.

The input is keyed by payer, so only the payee needs a repartition. All settings are its defaults:
at-least-once delivery, a changelog, and a checkpoint every five seconds.
"""

import json
import sys
import time

from quixstreams import Application

job, seen = json.loads(sys.argv[1]), 0
app = Application(
    broker_address=job["broker"],
    consumer_group=job["name"],
    auto_offset_reset="earliest",
    state_dir="state",
    loglevel="WARNING",
)


def remembering(peer):
    fields = [job["id"], job[peer], job["time"], *job["features"]]

    def remember(event, state):
        global seen
        if not seen:
            print(time.process_time(), time.monotonic(), flush=True)
        last = state.get("last", [])
        state.set("last", [*last[1 - job["history"] :], [event[field] for field in fields]])
        seen += 1
        if seen == 2 * job["events"]:
            app.stop()

    return remember


payments = app.dataframe(app.topic(job["topic"]))
payments.update(remembering("dst"), stateful=True)
payments.group_by(job["dst"]).update(remembering("src"), stateful=True)
app.run()
