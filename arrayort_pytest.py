"""The `arrayort_provider` fixture.

pytest loads this module in every project of the environment. So it lies outside the package, whose import takes time,
and does nothing until a test asks for the fixture.
"""

import pytest


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = metafunc.definition.iter_markers("parametrize")
    chosen_by_the_test = any("arrayort_provider" in str(mark.args[:1]) for mark in marks)
    if "arrayort_provider" in metafunc.fixturenames and not chosen_by_the_test:
        from arrayort.api.providers import PEER, default_provider_names, get_available_providers

        names = [name for name in default_provider_names() if name != PEER] or get_available_providers()
        metafunc.parametrize("arrayort_provider", names, indirect=True)


@pytest.fixture(scope="session")  # So that a fixture of any scope can load a model with it.
def arrayort_provider(request: pytest.FixtureRequest) -> tuple[str, dict[str, str]]:
    """Each provider in ARRAYORT_PROVIDERS, or else each available one, as an entry for a session's `providers`."""
    from arrayort.comparison.contestants import Contestant

    contestant = Contestant.named(request.param)
    # A session would fall back to the CPU, and a skip would leave a job green whose GPU is gone.
    if reason := contestant.unavailable_reason():
        pytest.fail(f"{contestant.label} is unavailable: {reason}", pytrace=False)
    return contestant.request.name, dict(contestant.request.options)
