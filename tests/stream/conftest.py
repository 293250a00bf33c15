import pytest

from tests.stream.helpers import eventually, stream_threads


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(stream_threads())
    yield
    eventually(lambda: before.issuperset(stream_threads()))
