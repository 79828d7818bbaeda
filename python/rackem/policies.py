"""Schedulers, placers and dispatchers as subclasses, over the protocol of docs/policy-protocol.md."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

Message = dict[str, Any]


@dataclass(frozen=True)
class Coflow:
    """Amounts are payload bytes, and `loads` pairs each link that it uses with the bytes left to cross it."""

    id: int
    arrival_s: float
    weight: float
    width: int
    sent_bytes: float
    left_bytes: float
    loads: Sequence[tuple[int, float]]


@dataclass(frozen=True)
class Endpoint:
    """A sender or a receiver, with the host that the workload gave it."""

    given: int
    bytes: float


@dataclass
class Traffic:
    """The coflows on the network by id, and each link's capacity in bytes a second."""

    time_s: float = 0.0
    coflows: dict[int, Coflow] = field(default_factory=dict)
    capacities: dict[int, float] = field(default_factory=dict)

    def bottleneck_s(self, coflow: Coflow) -> float:
        """The time that the coflow's fullest link needs for it alone."""
        times = (left / self.capacities[link] if self.capacities[link] else math.inf for link, left in coflow.loads)
        return max(times, default=0.0)

    def update(self, message: Message) -> Traffic:
        self.time_s = message["time_s"]
        self.capacities.update(message["capacities"])
        for coflow in message["coflows"]:
            self.coflows[coflow["id"]] = Coflow(*(coflow[key.name] for key in fields(Coflow)))
        for gone in message["gone"]:
            del self.coflows[gone]
        return self


class Policy(ABC):
    """Each run works on its own deep copy of the object, and so starts from the state that the object was given in."""

    network: Message
    """The protocol's `start` message, with `hosts`, `routers`, `links` and `seed`."""

    name: str
    """What tables and legends call it. It is the class's name unless the class or the object sets it."""

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)

    def _begin(self, network: Message) -> None:
        self.network = network
        self._traffic = Traffic()

    @abstractmethod
    def answer(self, message: Message) -> Message:
        """The answer to any message but `start`."""


class Scheduler(Policy):
    @abstractmethod
    def order(self, traffic: Traffic) -> Iterable[Coflow]:
        """The coflows, most urgent first. Those left out follow in order of arrival."""

    def answer(self, message: Message) -> Message:
        return {"order": [coflow.id for coflow in self.order(self._traffic.update(message))]}


class Placer(Policy):
    @abstractmethod
    def place(
        self, traffic: Traffic, senders: Sequence[Endpoint], receivers: Sequence[Endpoint]
    ) -> tuple[Iterable[int], Iterable[int]]:
        """A host for each sender and for each receiver, with no host twice on one side."""

    def answer(self, message: Message) -> Message:
        sides = ("senders", "receivers")
        senders, receivers = ([Endpoint(end["given"], end["bytes"]) for end in message[side]] for side in sides)
        chosen = self.place(self._traffic.update(message), senders, receivers)
        return {side: [int(host) for host in hosts] for side, hosts in zip(sides, chosen)}


class Dispatcher(Policy):
    @abstractmethod
    def dispatch(self, tasks: Sequence[Message], hosts: Sequence[Message]) -> Iterable[tuple[int, int]]:
        """Pairs of a task's id and a host's, given all waiting tasks and all hosts with the protocol's keys."""

    def _begin(self, network: Message) -> None:
        super()._begin(network)
        self._tasks: dict[int, Message] = {}
        self._hosts: dict[int, Message] = {}

    def answer(self, message: Message) -> Message:
        self._tasks.update((task["id"], task) for task in message["tasks"])
        self._hosts.update((host["id"], host) for host in message["hosts"])
        for gone in message["gone"]:
            del self._tasks[gone]
        pairs = self.dispatch(list(self._tasks.values()), list(self._hosts.values()))
        assign = [(int(task), int(host)) for task, host in pairs]
        for task, _ in assign:
            self._tasks.pop(task, None)
        return {"assign": assign}
