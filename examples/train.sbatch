#!/usr/bin/env bash
# sbatch train.sbatch train_lstm --train TRAIN.ts --epochs 500 --out run
# The run writes a checkpoint and stops shortly before the time limit. Submit the same line again to go on.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@120

# Without --device cuda, a job that lands on a node whose GPUs are not visible would train on the CPU.
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit "$1" --device cuda "${@:2}" --resume
