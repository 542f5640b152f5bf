import pytest

from agent_harness_platform.sandbox import make_sandbox
from agent_harness_platform.sandbox.settings import SandboxSettings
from tests.support import need_bubblewrap, need_docker


def _make(backend, **settings):
    {"bubblewrap": need_bubblewrap, "docker": need_docker, "host": lambda: None}[backend]()
    return make_sandbox(SandboxSettings(backend=backend, **settings))


@pytest.fixture(scope="session")
def make():
    return _make


@pytest.fixture(scope="module", params=["host", "bubblewrap", "docker"])
def sandbox(request, tmp_path_factory):
    """One started sandbox of each kind, shared by a module."""
    env = {"TMPDIR": str(tmp_path_factory.mktemp("tmp"))} if request.param == "host" else {}
    with _make(request.param, env=env) as sandbox:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AHP_HOME", str(tmp_path_factory.mktemp("home")))
            sandbox.start()
        yield sandbox


@pytest.fixture(params=["host", "bubblewrap", "docker"])
def any_backend(request):
    return request.param
