#!/usr/bin/env bash
# Checks scripts/slurm-sweep.sh on a real one-node Slurm, which lives and dies in namespaces of its own.
# Needs root, iproute2, and Debian's slurmctld, slurmd and slurm-client.
#
#   tests/slurm.sh PATH-TO-RACKEM
set -euo pipefail

if [[ $$ -ne 1 ]]; then
    exec timeout 180 unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi
RACKEM=$(realpath "$1")
root=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Slurm resolves no name unless an interface beside loopback has an address.
hostname localhost
ip link set lo up
ip link add slurm0 type veth peer name slurm1
ip address add 10.99.0.1/24 dev slurm0
ip link set slurm0 up
ip link set slurm1 up

mkdir state spool
cat > slurm.conf <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=localhost Default=YES
CONF
export RACKEM SLURM_CONF=$work/slurm.conf
slurmctld -D > slurmctld.log 2>&1 &
slurmd -D > slurmd.log 2>&1 &
until [[ $(sinfo --noheader --format=%t 2> /dev/null) == idle ]]; do sleep 0.5; done

cp "$root/scenarios/two-racks.toml" "my \$racks.toml"
sweep=("my \$racks.toml" --vary 'topology.queue=fifo,fair' --vary 'topology.uplink_rate=50 Mbit/s,200 Mbit/s'
    --set topology.cores=2 --seeds 3)
"$root/scripts/slurm-sweep.sh" 5 sharded "${sweep[@]}" > /dev/null
while [[ -n $(squeue --noheader) ]]; do sleep 0.5; done
"$RACKEM" compare "${sweep[@]}" --out unbroken > /dev/null

tail -n 2 sharded-logs/shard-*.log
grep '12 of 12 runs are stored already' sharded-logs/table.log
cmp sharded/comparison.json unbroken/comparison.json
echo "Slurm shards give the table of an unbroken sweep."

# Jobs in a partition that is down never start, so they can be looked at.
scontrol update PartitionName=all State=DOWN
"$root/scripts/slurm-sweep.sh" 2 simulated two-racks --seeds 2 > /dev/null
"$root/scripts/slurm-sweep.sh" 2 real two-racks --seeds 2 --vary mode=packet,testbed > /dev/null
diff <(squeue --noheader --sort=i --format=%h) <(printf '%s\n' OK OK NO NO)
echo "Only sweeps in the testbed get whole nodes."
