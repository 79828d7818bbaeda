"""2D-Placement as a program: the heaviest endpoints go to the hosts with the least left to send or receive.

rackem run examples/programs.toml --allow-exec
"""

import json
import sys
from collections import defaultdict
from typing import Any

network: dict[str, Any] = {}
loads: dict[int, list[tuple[int, float]]] = {}


def place(endpoints: list[dict[str, float]], hosts: list[int], end: str) -> list[int]:
    """A host for each endpoint, by the backlog on the links of which that host is the `end`."""
    backlog: dict[int, float] = defaultdict(float)
    for coflow in loads.values():
        for link, left in coflow:
            backlog[network["links"][link][end]] += left
    heaviest = sorted(range(len(endpoints)), key=lambda index: -endpoints[index]["bytes"])
    chosen = dict(zip(heaviest, sorted(hosts, key=lambda host: backlog[host])))
    return [chosen[index] for index in range(len(endpoints))]


def answer(message: dict[str, Any]) -> dict[str, Any]:
    if message["type"] == "start":
        network.update(message)
        return {"protocol": 1}
    loads.update((coflow["id"], coflow["loads"]) for coflow in message["coflows"])
    for coflow in message["gone"]:
        del loads[coflow]
    hosts = list(range(len(network["hosts"])))
    senders = place(message["senders"], hosts, "from")
    if len(senders) + len(message["receivers"]) <= len(hosts):
        hosts = sorted(set(hosts) - set(senders))
    return {"senders": senders, "receivers": place(message["receivers"], hosts, "to")}


for message in map(json.loads, sys.stdin):
    print(json.dumps({"id": message["id"], **answer(message)}), flush=True)
