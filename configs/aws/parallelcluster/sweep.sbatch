#!/bin/bash
# Runs one sweep on a Ray cluster that lasts as long as this Slurm job. autotune must be on PATH.
# Usage: sbatch --partition p5 --nodes 4 --gpus-per-node 8 sweep.sbatch JOB [SWEEP_OPTION...]
# Leave out --gpus-per-node only where Slurm knows of no GPUs, as on Trainium.
#SBATCH --job-name=autotune
#SBATCH --exclusive
# All of each node's memory, which --exclusive alone does not give.
#SBATCH --mem=0
#SBATCH --ntasks-per-node=1
# Two minutes before the time limit, the sweep is told to report its best so far.
#SBATCH --signal=B:TERM@120
set -euo pipefail
: "${1:?give the job to tune, as you would to autotune sweep}"

# Some clusters give a job no GPU unless it asks, even with --exclusive. It would then tune on the CPU.
node=$(scontrol show node "$SLURMD_NODENAME" 2>/dev/null || true)
if [[ $node =~ Gres=[^[:space:]]*gpu && -z ${SLURM_JOB_GPUS:-}${SLURM_GPUS_ON_NODE:-} ]]; then
    echo "error: this job was given none of its nodes' GPUs; add --gpus-per-node N to sbatch" >&2
    exit 1
fi

# A new token for each job. srun passes it to the other nodes.
export RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN

host=$SLURMD_NODENAME
port=${AUTOTUNE_RAY_PORT:-6379}
agents=()
trap 'kill "${agents[@]}" 2>/dev/null || true; wait' EXIT

# Waits a second, unless an agent has died or start-up has taken five minutes.
keep_waiting() {
    for agent in "${agents[@]}"; do
        if ! kill -0 "$agent" 2>/dev/null || ((SECONDS > 300)); then
            echo "error: the Ray cluster did not start; see the messages above" >&2
            exit 1
        fi
    done
    sleep 1
}

all_joined() {
    autotune fleet --address "$host:$port" --json |
        python3 -c 'import json, sys; sys.exit(len(json.load(sys.stdin)["machines"]) < int(sys.argv[1]))' "$SLURM_JOB_NUM_NODES"
}

autotune agent --head --host "$host" --port "$port" >&2 &
agents+=($!)
until (: <"/dev/tcp/$host/$port") 2>/dev/null; do keep_waiting; done

others=$((SLURM_JOB_NUM_NODES - 1))
if ((others > 0)); then
    # --overlap lets a trial's own srun use these nodes too.
    srun --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" --overlap --cpu-bind=none \
        --mem=0 --kill-on-bad-exit=0 autotune agent --address "$host:$port" >&2 &
    agents+=($!)
fi
until all_joined; do keep_waiting; done

# In the background, since bash runs no trap while it waits for a command in the foreground.
autotune sweep --address "$host:$port" "$@" &
sweep=$!
trap 'kill "$sweep"; wait "$sweep"; exit $?' TERM INT
wait "$sweep"
