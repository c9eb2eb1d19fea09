import socket
from pathlib import Path

from dask.distributed import Client
from dask_jobqueue import SLURMCluster


def read(name):
    return [float(line) for line in Path(name).read_text().split()]


def mean(values):
    return sum(values) / len(values), socket.gethostname()


cluster = SLURMCluster(
    queue="eus-test",
    account="azr_test",
    cores=1,
    memory="1GB",
    walltime="00:10:00",
    # The workers call this address and port from Azure.
    scheduler_options={"host": socket.gethostname(), "port": 8786, "dashboard_address": None},
)
with cluster, Client(cluster) as client:
    cluster.scale(jobs=1)
    values = client.submit(read, "readings.txt")
    value, machine = client.submit(mean, values).result()
    print(f"mean {value:.2f}, on {machine}")
