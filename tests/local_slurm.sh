#!/usr/bin/env bash
# Start a one-node Slurm on loopback with all its files in DIR, run a command, and stop Slurm. For root on Debian.
#   bash tests/local_slurm.sh DIR COMMAND...
set -euo pipefail
dir=$1
shift

if ! command -v slurmctld > /dev/null || ! command -v munged > /dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends slurm-wlm munge
fi

mkdir -p "$dir/state" "$dir/spool"
(umask 077 && head -c 128 /dev/urandom > "$dir/munge.key")
export SLURM_CONF=$dir/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=root
AuthInfo=socket=$dir/munge.socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=test Nodes=localhost Default=YES State=UP
CONF

daemons=()
trap 'kill "${daemons[@]}" 2> /dev/null; wait' EXIT
munged --foreground --force --key-file="$dir/munge.key" --socket="$dir/munge.socket" --pid-file="$dir/munge.pid" \
    --seed-file="$dir/munge.seed" > "$dir/munge.log" 2>&1 &
daemons+=($!)
sleep 1
slurmctld -D > "$dir/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D -N localhost > "$dir/slurmd.log" 2>&1 &
daemons+=($!)

for _ in $(seq 30); do
    if [[ $(sinfo --noheader --format=%t 2> /dev/null) == idle ]]; then
        timeout 600 "$@"
        exit
    fi
    sleep 1
done
tail "$dir"/*.log >&2
exit 1
