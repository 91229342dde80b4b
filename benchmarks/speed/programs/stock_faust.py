"""Faust as it comes: a RocksDB table's get and set for each endpoint, and no model.

The payee is not repartitioned, so its history is split over partitions. That is wrong, and cheap.
"""

import asyncio
import json
import os
import sys
import time

import faust

job = json.loads(sys.argv[1])


async def main():
    app = faust.App(
        job["name"],
        broker=f"kafka://{job['broker']}",
        store="rocksdb://",
        datadir="state",
        topic_partitions=job["partitions"],
        web_enabled=False,
    )
    table = app.Table("last", default=list)

    @app.agent(app.topic(job["topic"], value_serializer="json"))
    async def remember(events):
        async for seen, event in events.enumerate(1):
            if seen == 1:
                print(time.process_time(), time.monotonic(), flush=True)
            for own, peer in (("src", "dst"), ("dst", "src")):
                fields = [job["id"], job[peer], job["time"], *job["features"]]
                key = f"{own}:{event[job[own]]}"
                table[key] = [*table[key][1 - job["history"] :], [event[f] for f in fields]]
            if seen == job["events"]:
                await app.producer.flush()
                os._exit(0)  # Faust's own shutdown idles for seconds

    await app.start()
    await asyncio.Event().wait()


asyncio.run(main())
