#!/bin/sh
# A SLURM cluster of one node, for test_real_slurm.py, which starts it as the first process of new namespaces.
# Usage: one_node_slurm.sh FOLDER. It ends, with all its processes, when standard input closes.
set -eu
cd "$1"
[ $$ = 1 ] && [ "$(ip -o link | wc -l)" = 1 ] || { echo "Not in namespaces of its own."; exit 1; }
ip link set lo up
hostname localhost
# An address other than 127.0.0.1, without which the C library resolves no name for SLURM.
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs none /sys/fs/cgroup

echo CgroupPlugin=disabled > cgroup.conf
mkdir plugins state spool
for plugin in /usr/lib/*/slurm-wlm/*.so; do
    case $plugin in *cgroup*) ;; *) ln -s "$plugin" plugins ;; esac
done

# Unkind settings that real clusters have: hyper-threads, no accounting, no requeueing unless asked, small arrays.
cat > slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
PluginDir=$PWD/plugins
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
AuthInfo=cred_expire=10
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
JobRequeue=0
MaxArraySize=2
KillWait=5
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 Sockets=1 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=16000 Gres=gpu:2
PartitionName=main Nodes=localhost Default=YES
PartitionName=requeueing Nodes=localhost PreemptMode=REQUEUE
PartitionName=urgent Nodes=localhost PriorityTier=2
END
printf 'Name=gpu File=/dev/%s\n' zero full > gres.conf  # stand-ins, which SLURM only counts and numbers

export SLURM_CONF="$PWD/slurm.conf"
slurmctld -D > slurmctld.log 2>&1 &
slurmd -D > slurmd.log 2>&1 &
for _ in $(seq 60); do
    [ "$(sinfo -h -o %T 2> /dev/null)" = idle ] && echo up && break
    sleep 0.5
done
exec >&-
cat > /dev/null
