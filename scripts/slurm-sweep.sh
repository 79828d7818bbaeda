#!/usr/bin/env bash
# Runs `rackem compare` as a Slurm job array, then one more job that gathers the table.
#
#   scripts/slurm-sweep.sh SHARDS DIR SCENARIO [COMPARE-ARGUMENT...]
#
# The program ($RACKEM, or rackem on the PATH), the inputs and DIR must be visible on every node. Choose a partition,
# time limit and so on through Slurm's own SBATCH_* variables. Prints the id of the last job.
set -euo pipefail

if [[ $# -lt 3 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 SHARDS DIR SCENARIO [COMPARE-ARGUMENT...]" >&2
    exit 2
fi
shards=$1
out=${2%/}
shift 2
if ! rackem=$(command -v "${RACKEM:-rackem}"); then
    echo "cannot find ${RACKEM:-rackem}: install rackem, or set RACKEM to the program" >&2
    exit 2
fi
compare=("$(realpath "$rackem")" compare "$@" --out "$out")

# The last of this many shards is always empty, so this checks every combination and runs nothing.
if ! complaint=$("${compare[@]}" --shard 1000000/1000000 2>&1); then
    echo "$complaint" >&2
    exit 2
fi

# Real sockets are timed by the real clock, so their jobs get whole nodes. The last job repeats the runs that lacked
# fidelity.
sharing=()
if [[ $complaint == *"need a machine to themselves"* ]]; then
    sharing=(--exclusive)
fi

# Beside the results, since a folder of results holds nothing else.
logs=$out-logs
mkdir -p "$logs"

# The job's script arrives on stdin and the command as its arguments, so no word is ever parsed by a shell again.
array=$(sbatch --parsable "${sharing[@]}" --job-name=rackem-shard --array="1-$shards" \
    --output="${logs//%/%%}/shard-%a.log" /dev/stdin "${compare[@]}" <<'JOB'
#!/bin/sh
exec "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
JOB
)
gather=$(sbatch --parsable "${sharing[@]}" --job-name=rackem-table --dependency="afterok:${array%%;*}" \
    --kill-on-invalid-dep=yes --output="${logs//%/%%}/table.log" /dev/stdin "${compare[@]}" <<'JOB'
#!/bin/sh
exec "$@"
JOB
)
echo "Job ${array%%;*} runs $shards shards, then job ${gather%%;*} writes $out/comparison.md. Logs: $logs" >&2
echo "${gather%%;*}"
