import os
from collections.abc import Iterator

import pytest
from callers import CALLERS, Caller
from stage import Simulator, start_gateway


@pytest.fixture(scope="session")
def simulator() -> Iterator[Simulator]:
    simulator = Simulator()
    with simulator.process:
        yield simulator


@pytest.fixture(scope="session")
def url(simulator: Simulator, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    # The SDKs would pick up proxies, keys and other endpoints from these.
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")):
            del os.environ[name]
    process, url = start_gateway(tmp_path_factory.mktemp("home"), simulator.base_urls)
    with process:
        yield url
        process.terminate()


@pytest.fixture
def sim(simulator: Simulator) -> Simulator:
    simulator.new_calls()
    return simulator


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def streamed(request: pytest.FixtureRequest) -> bool:
    return request.param


@pytest.fixture(params=CALLERS, ids=lambda name: f"from_{name}")
def caller(request: pytest.FixtureRequest, url: str, streamed: bool) -> Caller:
    return CALLERS[request.param](url, streamed)
