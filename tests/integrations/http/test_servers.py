"""A server for each tenant, and TLS with a private authority."""

import ssl

import pytest
from toolmint.integrations.http import HttpSession
from toolmint.runtime import CallError, Executor, MemoryStore, NotDelivered, Policy

from certificates import certificate
from openapi_parts import parameter, post
from scripted_api import Api, answer
from support import in_run


@pytest.fixture
def call_as(build):
    toolkit, store = build(post(parameters=[parameter("id")])).package.Toolkit, MemoryStore()

    def call_as(tenant, session, **policy):
        executor = Executor(store=store)
        act = toolkit(session, executor=executor, policies={"act": Policy(**policy)}).act
        try:
            return act.call(act.args_model(id="1"), context=in_run(tenant))
        except CallError as error:
            return error

    return call_as


@pytest.fixture(params=["def", "async def"])
def tenants(request, api, other_api):
    api.usual, other_api.usual = answer(200, "first"), answer(200, "second")
    urls = {"a": api.url, "also a": api.url + "/", "b": other_api.url, "odd": "file:///x"}

    async def later(context):
        return urls[context.run_id]

    with HttpSession(later if request.param != "def" else lambda it: urls[it.run_id]) as session:
        yield session


def test_each_call_goes_to_its_own_server(call_as, tenants):
    assert [call_as(each, tenants) for each in "aba"] == ["first", "second", "first"]
    assert all(isinstance(call_as(each, tenants), NotDelivered) for each in ("odd", "unknown"))


def test_servers_share_no_cached_result(api, call_as, tenants):
    policy = {"read_only": True, "cache_ttl": 60, "cache_scope": "global"}
    results = [call_as(each, tenants, **policy) for each in ("a", "b", "also a")]
    assert results == ["first", "second", "first"] and api.only


def test_nor_a_once_per_key(call_as, tenants):
    assert [call_as(each, tenants, once_per=["id"]) for each in "ab"] == ["first", "second"]
    assert "already done" in str(call_as("also a", tenants, once_per=["id"]))


def test_a_key_from_before_the_function_still_holds(call_as, session, tenants):
    call_as("a", session, once_per=["id"])
    assert str(call_as("b", tenants, once_per=["id"])).endswith("only once.")


def test_and_so_does_one_from_before_a_fixed_address(api, call_as, session, tenants):
    call_as("a", tenants, once_per=["id"])
    assert "already done" in str(call_as("b", session, once_per=["id"])) and api.only


def test_a_wrapper_that_hides_the_servers_gets_no_cache_and_no_key(api, call_as, tenants):
    class Wrapper:
        async def execute(self, *given):
            return await tenants.execute(*given)

    policy, wrapper = {"read_only": True, "cache_ttl": 60, "cache_scope": "global"}, Wrapper()
    assert [call_as(each, wrapper, **policy) for each in "ab"] == ["first", "second"]
    assert "the session itself" in str(call_as("a", wrapper, once_per=["id"])) and api.only


def test_a_private_authority_and_a_client_certificate(call_as, tmp_path):
    server, client = (certificate(tmp_path / f"{name}.pem") for name in ("server", "client"))
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(server)
    serving.load_verify_locations(client)
    serving.verify_mode = ssl.CERT_REQUIRED
    trusting, known = (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) for _ in range(2))
    for each in (trusting, known):
        each.load_verify_locations(server)
    known.load_cert_chain(client)

    class Secure(Api):
        def get_request(self):
            connection, address = super().get_request()
            return serving.wrap_socket(connection, server_side=True), address

    with Secure() as api:
        outcomes = []
        for context in (None, trusting, known):
            with HttpSession(api.url.replace("http", "https"), ssl_context=context) as session:
                outcomes.append(call_as("a", session))
        assert isinstance(outcomes[0], NotDelivered) and isinstance(outcomes[1], CallError)
        assert outcomes[2] == "ok" and api.only
