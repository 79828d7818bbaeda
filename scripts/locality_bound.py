#!/usr/bin/env python3
"""An upper bound on the share of M3's traffic that any placement keeps on a machine under `local-first`.

A service with n replicas is on at most n machines, and whatever shares those machines must fit on the n largest. Two
relaxations follow from that, and a linear program finds the least loss of traffic that meets both. It needs SciPy.

- If a pair loses some share of its traffic, the shares of its two services on any set of machines differ by at most
  that. So the share of a service on the machines of another is at least 1 less the losses along any chain between them.
- Around a few hubs, a mixed-integer program places whole replicas on the hubs' machines, and takes all other machines
  for one of endless size. Its proven bound is the least that the pairs there can lose together.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy.optimize import Bounds, LinearConstraint, milp  # type: ignore[import-not-found, import-untyped, unused-ignore]
from scipy.sparse import coo_array  # type: ignore[import-not-found, import-untyped, unused-ignore]

from common import data

Pair = tuple[str, str, float]
Terms = Mapping[object, float]

# What is left out only raises the bound: light pairs, and the limits of services with many replicas.
LEAST_SHARE = 1e-4
MOST_REPLICAS = 16
# The services with few replicas that carry most traffic, and the least share of the pairs that are placed around them.
HUBS = [["Service203", "Service427"], ["Service252"], ["Service78"], ["Service101"], ["Service306", "Service260"]]
LEAST_SHARE_AT_HUB = 1e-3


class Program:
    """Variables from zero up, known by any key, under upper limits on their sums."""

    def __init__(self) -> None:
        self.variables: dict[object, int] = {}
        self.entries: list[tuple[float, int, int]] = []
        self.limits: list[float] = []

    def at_most(self, limit: float, terms: Terms) -> None:
        for key, factor in terms.items():
            self.entries.append((factor, len(self.limits), self.variables.setdefault(key, len(self.variables))))
        self.limits.append(limit)

    def least(self, costs: Terms, whole: set[object], seconds: float) -> float:
        """What the cost is proven to be at least."""
        factors, rows, columns = zip(*self.entries, strict=True)
        result = milp(
            [costs.get(key, 0.0) for key in self.variables],
            constraints=LinearConstraint(coo_array((factors, (rows, columns))), ub=self.limits),
            integrality=[key in whole for key in self.variables],
            bounds=Bounds(0),
            options={"time_limit": seconds} if whole else {},
        )
        return float(result.mip_dual_bound if whole else result.fun)


@dataclass(frozen=True)
class Cluster:
    pairs: list[Pair]
    replicas: dict[str, int]
    # The CPU of each replica and of each machine, the largest first, as a share of the largest machine's.
    cpu: dict[str, float]
    machines: list[float]


def read() -> Cluster:
    cluster = json.loads(data("bytedance/M3.json").read_text(encoding="utf-8"))
    total = sum(pair["Traffic"] for pair in cluster["TrafficList"])
    pairs = [(pair["Service1"], pair["Service2"], pair["Traffic"] / total) for pair in cluster["TrafficList"]]
    pairs = [pair for pair in pairs if pair[2] >= LEAST_SHARE]
    talkers = {name for pair in pairs for name in pair[:2]}
    services = {service["Service"]: service for service in cluster["ServiceList"] if service["Service"] in talkers}
    machines = sorted((machine["TotalCPU"] for machine in cluster["MachineList"]), reverse=True)
    return Cluster(
        pairs,
        {name: len(service["ContainerList"]) for name, service in services.items()},
        {name: service["RequestCPU"] / machines[0] for name, service in services.items()},
        [machine / machines[0] for machine in machines],
    )


def loss_around(cluster: Cluster, hubs: Sequence[str], seconds: float) -> tuple[list[Pair], float]:
    """The pairs within two steps of `hubs`, and the least share of all traffic that they lose."""
    heavy = [pair for pair in cluster.pairs if pair[2] >= LEAST_SHARE_AT_HUB]
    near = set(hubs)
    for _ in range(2):
        near |= {name for pair in heavy if near & set(pair[:2]) for name in pair[:2]}
    pairs = [pair for pair in heavy if near >= set(pair[:2])]
    own = sum(cluster.replicas[hub] for hub in hubs)
    program, whole = Program(), set[object]()
    for name in sorted(near):
        places: dict[object, float] = {(name, place): 1 for place in range(own + 1)}
        program.at_most(cluster.replicas[name], places)
        whole |= set(places)
    for hub in hubs:
        program.at_most(-cluster.replicas[hub], {(hub, place): -1 for place in range(own)})
    for place in range(own):
        program.at_most(1, {(name, place): cluster.cpu[name] for name in sorted(near)})
    for place in range(1, own):
        program.at_most(0, {(hubs[0], place): 1, (hubs[0], place - 1): -1})
    for pair in pairs:
        for place in range(own + 1):
            for name in pair[:2]:
                program.at_most(0, {(pair, place): cluster.replicas[name], (name, place): -1})
    percent: Terms = {(pair, place): -100 * pair[2] for pair in pairs for place in range(own + 1)}
    return pairs, sum(pair[2] for pair in pairs) + program.least(percent, whole, seconds) / 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--seconds", type=float, default=60, help="for each group of hubs; 0 for the first relaxation alone"
    )
    seconds, cluster, program = parser.parse_args().seconds, read(), Program()
    needs = {name: cpu * cluster.replicas[name] for name, cpu in cluster.cpu.items()}
    for hub in (name for name, replicas in cluster.replicas.items() if replicas <= MOST_REPLICAS):
        program.at_most(-1, {(hub, hub): -1})
        program.at_most(sum(cluster.machines[: cluster.replicas[hub]]), {(hub, name): needs[name] for name in needs})
        for pair in cluster.pairs:
            for one, other in [(pair[0], pair[1]), (pair[1], pair[0])]:
                program.at_most(0, {(hub, one): 1, (hub, other): -1, pair: -1})
    for hubs in HUBS if seconds > 0 else []:
        pairs, loss = loss_around(cluster, hubs, seconds)
        print(f"The {len(pairs)} pairs around {' and '.join(hubs)} lose at least {loss:.2%}.", flush=True)
        program.at_most(-100 * loss, {pair: -100 * pair[2] for pair in pairs})
    lost = program.least({pair: 100 * pair[2] for pair in cluster.pairs}, set(), seconds) / 100
    print(f"No placement keeps more than {1 - lost:.2%} of the traffic on a machine.")


if __name__ == "__main__":
    main()
