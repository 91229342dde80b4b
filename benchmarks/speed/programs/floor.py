"""Consumes and decodes, and nothing else."""

import json
import sys
import time

import msgspec
from confluent_kafka import Consumer

job = json.loads(sys.argv[1])
consumer = Consumer(
    {
        "bootstrap.servers": job["broker"],
        "group.id": job["name"],
        "auto.offset.reset": "earliest",
        "fetch.queue.backoff.ms": 10,
    }
)
consumer.subscribe([job["topic"]])
decode, seen = msgspec.json.Decoder().decode, 0
while seen < job["events"]:
    records = [decode(message.value()) for message in consumer.consume(5000, 0.1)]
    if records and not seen:
        print(time.process_time(), time.monotonic(), flush=True)
    seen += len(records)
consumer.close()
