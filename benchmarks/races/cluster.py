"""A long job on two Dask worker processes against one."""

from collections.abc import Iterator

import hortega as ht
from benchmarks.measure import Row, seconds
from hortega.microglia import study


def races() -> Iterator[Row]:
    yield Row("Sobol, 2 million base samples, two workers", "one worker", _time(2), _time(1), 1.7)


def _time(workers: int) -> float:
    from dask.distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        model = study.model()
        ht.sobol(model, until=14, samples=200_000, seed=1, workers=client)
        return seconds(
            lambda: ht.sobol(model, until=14, samples=2_000_000, seed=1, workers=client), 2
        )
