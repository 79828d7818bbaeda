"""Varys as a program: the coflow whose fullest link needs the least time goes first.

rackem run examples/programs.toml --allow-exec
"""

import json
import sys
from typing import Any

capacity: dict[int, float] = {}
loads: dict[int, list[tuple[int, float]]] = {}


def bottleneck(coflow: int) -> float:
    return max((left / capacity[link] if capacity[link] else float("inf") for link, left in loads[coflow]), default=0)


def answer(message: dict[str, Any]) -> dict[str, Any]:
    if message["type"] == "start":
        return {"protocol": 1}
    capacity.update(message["capacities"])
    loads.update((coflow["id"], coflow["loads"]) for coflow in message["coflows"])
    for coflow in message["gone"]:
        del loads[coflow]
    return {"order": sorted(loads, key=lambda coflow: (bottleneck(coflow), coflow))}


for message in map(json.loads, sys.stdin):
    print(json.dumps({"id": message["id"], **answer(message)}), flush=True)
