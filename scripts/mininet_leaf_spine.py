"""Times Mininet on a leaf-spine with shaped links, for testbed_scale.py, which runs it in namespaces of its own.

The routers are plain nodes with no routes, and there is no Open vSwitch or controller, so this is the least that
Mininet could take.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import time


def main() -> None:
    if os.getpid() != 1:
        sys.exit("run testbed_scale.py, which keeps Mininet away from the machine's own network")
    racks, hosts_per_rack, core_count = (int(word) for word in sys.argv[1:])
    mininet, links = importlib.import_module("mininet.net"), importlib.import_module("mininet.link")
    # This skips `fixLimits`, which would change settings of the whole machine.
    mininet.Mininet.inited = True

    start = time.perf_counter()
    network = mininet.Mininet(controller=None, link=links.TCLink)
    cores = [network.addHost(f"core{core}") for core in range(core_count)]
    for rack in range(racks):
        tor = network.addHost(f"tor{rack}")
        for host in range(rack * hosts_per_rack, (rack + 1) * hosts_per_rack):
            network.addLink(network.addHost(f"h{host}"), tor, bw=100)
        for core in cores:
            network.addLink(tor, core, bw=200)
    network.start()
    up = time.perf_counter()
    network.stop()
    print(json.dumps({"up_s": up - start, "down_s": time.perf_counter() - up}))


if __name__ == "__main__":
    main()
