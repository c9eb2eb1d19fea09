import socket
from pathlib import Path

import submitit


def readings():
    return [float(line) for line in Path("readings.txt").read_text().split()]


def mean():
    values = readings()
    return sum(values) / len(values), socket.gethostname()


def count_above(limit):
    return sum(value > limit for value in readings())


executor = submitit.AutoExecutor(folder="logs", cluster="slurm")
executor.update_parameters(slurm_partition="eus-test", slurm_account="azr_test", timeout_min=5)

value, machine = executor.submit(mean).result()
print(f"mean {value:.2f}, on {machine}")

limits = [11, 12, 13]
for limit, job in zip(limits, executor.map_array(count_above, limits)):
    print(f"{job.result()} above {limit}")
