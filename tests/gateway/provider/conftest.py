import contextlib

import pytest

from fairlane.gateway.provider.providers import Providers
from tests.support.provider_clients import policy_of


@pytest.fixture
async def client_for():
    """Makes the client of a pool, given as in a policy file."""
    async with contextlib.AsyncExitStack() as stack:

        async def make(pool, *make_transport):
            return (await stack.enter_async_context(Providers(policy_of(pool), *make_transport)))["main"]

        yield make
