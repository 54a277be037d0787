import pytest

from tests.methods.scene import Scene


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.mha"
