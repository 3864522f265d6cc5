#!/usr/bin/env python3
"""A worker for `weir work`: it sums up a burst of vibration samples.

    weir work 'plant.{pump}.samples' --workers 4 --out 'plant.{pump}.vibration' -- python3 examples/worker.py
    weir pub plant.pump1.samples '{"samples":[0.1,-0.4,0.3]}'
"""
import json
import math
import sys


def describe(samples):
    rms = math.sqrt(sum(x * x for x in samples) / len(samples))
    return {"rms": round(rms, 6), "peak": max(abs(x) for x in samples)}


# Whatever is slow to load belongs here, before the first job. Logs go to stderr.
for line in sys.stdin:
    event = json.loads(line)
    if event["type"] == "weir.work.check":
        print(flush=True)
        continue
    try:
        answer = describe(event["data"]["samples"])
    except (KeyError, TypeError, ZeroDivisionError):
        # A bad job gets an answer too. To crash would cost a restart, and the job would come again.
        answer = {"error": 'the data needs "samples", a list of numbers'}
    print(json.dumps(answer), flush=True)
