import pytest

from tests.run.scans import Scan


@pytest.fixture(scope="session")
def scan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated") / "scan"
    folder.mkdir()
    return Scan(folder)
