#!/bin/bash
# Builds a lab, measures a path with ping and iperf3 before and after slowing it, and takes the lab down.
set -euo pipefail

program=${RACKEM:-$(dirname "$0")/../target/release/rackem}
lab=demo-$$

at() { "$program" lab exec "$lab" "$1" -- "${@:2}"; }

measure() {
    at h0 ping -q -c 5 -i 0.2 h5 | tail -n 1
    at h0 iperf3 --client h5 --time 2 --omit 1 | grep receiver
}

"$program" lab up two-racks --name "$lab"
trap '"$program" lab down "$lab"' EXIT

at h5 iperf3 --server --daemon
measure
"$program" lab link "$lab" tor0 core0 --rate 20Mbit/s --delay 5ms
measure
"$program" lab stats "$lab" --used
