"""The installed package, as a user's script meets it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pytest

import rackem

PAIR: dict[str, Any] = {
    "mode": "flow",
    "topology": {"kind": "switch", "hosts": 2, "rate": "1Gbit/s"},
    "workload": {"NA": {"kind": "flows", "path": "my flows.csv"}},
}
needs_testbed = pytest.mark.skipif(
    "CI" not in os.environ and subprocess.run([rackem.binary(), "doctor"], capture_output=True).returncode != 0,
    reason="see `rackem doctor`",
)


class Varys(rackem.Scheduler):
    def order(self, traffic: rackem.Traffic) -> Iterable[rackem.Coflow]:
        return sorted(traffic.coflows.values(), key=lambda coflow: (traffic.bottleneck_s(coflow), coflow.id))


def is_up(lab: str) -> bool:
    return lab in subprocess.check_output([rackem.binary(), "lab", "list"], text=True)


def test_a_dict_is_a_scenario_whose_paths_count_from_here(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("my flows.csv").write_text("src,dst,bytes\nh0,h1,1000000\n")
    result = rackem.run(PAIR, trace=True)
    assert result.flows[["workload", "bytes"]].values.tolist() == [["NA", 1_000_000]]
    assert result.summary["flows"]["p99_s"] == pytest.approx(result.flows["fct_s"][0])
    assert not result.trace_links.empty
    with pytest.raises(AttributeError, match="flows, "):
        _ = result.flow
    folder = result.path
    del result
    assert not folder.exists()


def test_bad_input_raises_the_commands_message() -> None:
    with pytest.raises(rackem.Error, match=r"topology\.rate"):
        rackem.run("poisson", set={"topology.rate": "fast"})


def test_a_study_has_every_runs_flows_and_draws_them() -> None:
    study = rackem.compare("poisson", mode="flow", vary={"workload.web.load": [0.2, 0.4]}, seeds=2)
    assert study.flows.groupby(["workload.web.load", "seed"]).ngroups == 4
    assert set(study.flows["workload.web.load"]) == {0.2, 0.4}
    assert "p95" in study.plot("slowdown", percentile=95, bins=["10kB", "1MB"]).svg


def test_a_subclass_gives_the_built_in_varys_result() -> None:
    own = rackem.run("coflows", set={"policy.scheduler": Varys()}, allow_exec=True)
    assert own.coflows.equals(rackem.run("coflows", set={"policy.scheduler": "varys"}).coflows)
    with pytest.raises(rackem.Error, match="allow_exec"):
        rackem.run("coflows", set={"policy.scheduler": Varys()})


def test_a_subclass_can_be_compared() -> None:
    vary = {"policy.scheduler": ["varys", Varys()]}
    study = rackem.compare("coflows", vary=vary, seeds=2, keep=["coflows"], allow_exec=True)
    built_in, own = (study.coflows[study.coflows["policy.scheduler"] == name] for name in ("varys", "Varys"))
    assert own["end_s"].tolist() == built_in["end_s"].tolist() != []


def test_a_placer_and_a_dispatcher_are_obeyed() -> None:
    class InOrder(rackem.Placer):
        def place(
            self, traffic: rackem.Traffic, senders: Sequence[rackem.Endpoint], receivers: Sequence[rackem.Endpoint]
        ) -> tuple[Iterable[int], Iterable[int]]:
            return range(len(senders)), range(len(self.network["hosts"]))[-len(receivers) :]

    class OnlyFirst(rackem.Dispatcher):
        def dispatch(self, tasks: Sequence[dict[str, Any]], hosts: Sequence[dict[str, Any]]) -> list[tuple[int, int]]:
            host = (tasks[0]["allowed"] or [0])[0]
            return [(tasks[0]["id"], host)] if hosts[host]["free_slots"] else []

    flows = rackem.run("coflows", set={"policy.placer": InOrder()}, allow_exec=True).flows
    assert set(flows.groupby("coflow")["src"].min()) == {"h0"}
    tasks = rackem.run("energy", set={"policy.dispatcher": OnlyFirst()}, allow_exec=True).tasks
    assert tasks["host"].nunique() == 1


def test_what_a_policy_raises_reaches_the_script() -> None:
    class Faulty(rackem.Scheduler):
        def order(self, traffic: rackem.Traffic) -> Iterable[rackem.Coflow]:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        rackem.run("coflows", set={"policy.scheduler": Faulty()}, allow_exec=True)


def test_ctrl_c_stops_a_run_and_keeps_its_results(tmp_path: Path) -> None:
    # A shell's background job inherits an ignored SIGINT, and Python then sets no handler.
    script = (
        "import rackem, signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "rackem.run('poisson', mode='packet', set={'workload.web.count': 10**6}, out='out')"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(tmp_path.rglob("*flows*")):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
    assert not rackem.Result(tmp_path / "out").summary["complete"]


@needs_testbed
def test_a_lab_runs_programs(rackem_lab: Callable[..., rackem.Lab]) -> None:
    lab = rackem_lab("two-racks")
    assert "1 received" in lab["h0"].run(["ping", "-c1", "h5"]).stdout
    assert lab.stats()
    with pytest.raises(rackem.Error, match="h99"):
        lab["h99"].run(["true"])
    with pytest.raises(rackem.Error, match="two-racks"):
        rackem_lab("two-rack")


@needs_testbed
def test_a_lab_is_gone_after_an_exception_and_after_a_kill() -> None:
    with pytest.raises(ZeroDivisionError), rackem.Lab("two-racks") as lab:
        assert is_up(lab.name)
        raise ZeroDivisionError
    assert not is_up(lab.name)
    script = (
        "import os, rackem\nwith rackem.Lab('two-racks') as lab: print(lab.name, flush=True); os.kill(os.getpid(), 9)"
    )
    name = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip()
    deadline = time.monotonic() + 10
    while is_up(name):
        assert time.monotonic() < deadline
        time.sleep(0.05)
