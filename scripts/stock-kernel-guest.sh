#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the machine that stock-kernel.sh boots. Only loading DCTCP's module is done as root.
set -eu -o pipefail

/bin/busybox --install -s /bin
ln -s /bin/busybox /sbin/modprobe
trap 'poweroff -f' EXIT
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mkdir /dev/shm
chmod 755 /
chmod 1777 /tmp
depmod
echo 'user:x:1000:1000::/tmp:/bin/sh' > /etc/passwd
touch /etc/hosts
cd /tmp
# No progress bars.
export TERM=dumb

rackem() {
    su user -c 'exec /bin/rackem "$@"' -- sh "$@"
}

fail() {
    echo "FAILED: $*"
    exit 1
}

echo "== Linux $(uname -r), with an rmem_max of $(cat /proc/sys/net/core/rmem_max)"
rackem doctor | tee doctor.txt
grep -q ' NO ' doctor.txt && fail "doctor finds something lacking"

echo "== validate"
rackem validate two-racks --max-error 3%

echo "== A lab's connections use every core of a fat-tree"
echo 'topology = { kind = "fat-tree", k = 6, rate = "100Mbit/s" }' > tree.toml
rackem lab up tree.toml
# shellcheck disable=SC2016 # The shell in the lab expands these.
rackem lab exec tree h0 -- sh -c 'for port in $(seq 100); do nc h53 "$port" 2> /dev/null || true; done'
cores=$(rackem lab stats tree --used | grep -o '^core[0-9]*' | sort -u | wc -l)
echo "$cores of 9 cores"
[ "$cores" -eq 9 ] || fail "some cores are idle"
rackem lab down tree

echo "== The delaying thread loses nothing"
cat > delay.toml <<'SCENARIO'
mode = "testbed"
topology = { kind = "switch", hosts = 17, rate = "100Mbit/s", delay = "5ms" }
workload.burst = { kind = "incast", size = "300kB" }
SCENARIO
rackem run delay.toml | grep 'Fidelity: ok' || fail "the run lacks fidelity"

echo "== Programs"
cat > programs.toml <<'SCENARIO'
mode = "testbed"
topology = { kind = "switch", hosts = 2, rate = "100Mbit/s", queue = "fair" }
[workload.copy]
kind = "programs"
run.sink = { on = "h1", command = ["nc", "-ll", "-p", "80", "-e", "wc"], daemon = true, ready_port = 80 }
run.source = { on = "h0", command = ["sh", "-c", "head -c 1000000 /dev/zero | nc h1 80"], after = ["sink"] }
SCENARIO
rackem run programs.toml --allow-exec | grep 'Programs sent 1 MB' || fail "the programs' bytes were not seen"

echo "== DCTCP on the emulated network"
cat > dctcp.toml <<'SCENARIO'
topology = { kind = "switch", hosts = 5, rate = "100Mbit/s", delay = "100us", buffer = "500kB", ecn_threshold = "30kB" }
transport.congestion = "dctcp"
testbed.network = "emulated"
workload.long = { kind = "incast", size = "6MB" }
SCENARIO
rackem run dctcp.toml --mode testbed 2> refusal.txt && fail "DCTCP ran without its module"
grep 'sudo modprobe tcp_dctcp' refusal.txt || fail "the remedy is not named: $(cat refusal.txt)"
modprobe tcp_dctcp
rackem run dctcp.toml --mode packet --out packet > /dev/null
rackem run dctcp.toml --mode testbed --out testbed | grep 'Fidelity: ok' || fail "the run lacks fidelity"
awk -F, '$1 == "tor0" && $2 == "h0" { print FILENAME ": " $6 " drops, " $7 " marks, a mean queue of " int($8) " bytes"; queue[n++] = $8 }
    END { exit !(queue[1] > 0.75 * queue[0] && queue[1] < 1.25 * queue[0]) }' packet/links.csv testbed/links.csv ||
    fail "the queues differ by more than 25%"

echo "Every check holds."
