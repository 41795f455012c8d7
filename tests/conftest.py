import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    """Keep the tests' kernels out of the developer's own cache."""
    os.environ.setdefault("HORTEGA_CACHE", str(tmp_path_factory.mktemp("kernels")))


@pytest.fixture(scope="session")
def suites():
    """The folder of public test suites and data sets, which are not part of the project."""
    if "HORTEGA_SUITES" not in os.environ:
        pytest.skip("set HORTEGA_SUITES to the folder of public test suites")
    return Path(os.environ["HORTEGA_SUITES"])
