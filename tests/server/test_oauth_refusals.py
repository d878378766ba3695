"""Every way to get a step of OAuth wrong."""

import pytest

from tests.signing_in import CALLBACK, PUBLIC_URL, in_memory, oauth_world, sent_back


@pytest.fixture
async def world(folder, clock):
    async with oauth_world(folder, clock) as made:
        yield made


async def wrong_verifier(w):
    return await w.app.redeem(await w.app.code(w.key), code_verifier="x" * 43)


async def no_pkce(w):
    return await w.app.authorize(code_challenge=None)


async def plain_pkce(w):
    return await w.app.authorize(code_challenge_method="plain")


async def reused_code(w):
    code = await w.app.code(w.key)
    tokens = (await w.app.redeem(code)).json()
    refused = await w.app.redeem(code)
    assert (await w.app.use(tokens)).status_code == 401
    return refused


async def expired_code(w):
    code = await w.app.code(w.key)
    w.clock.advance(minutes=6)
    return await w.app.redeem(code)


async def code_of_another_client(w):
    code = await w.app.code(w.key)
    await w.app.register()
    return await w.app.redeem(code)


async def code_as_a_token(w):
    return await w.app.use({"access_token": await w.app.code(w.key)})


async def other_redirect_at_authorize(w):
    return await w.app.authorize(redirect_uri=f"{CALLBACK}/../other")


async def other_redirect_at_consent(w):
    return await w.app.http.post((await w.app.consent_path()).replace("app.example", "b.example"), data={"key": w.key})


async def other_redirect_at_token(w):
    return await w.app.redeem(await w.app.code(w.key), redirect_uri="https://app.example/other")


async def other_audience_at_authorize(w):
    return await w.app.authorize(resource="https://other.example/mcp")


async def other_audience_at_token(w):
    return await w.app.redeem(await w.app.code(w.key), resource="https://other.example/mcp")


async def other_audience_at_refresh(w):
    return await w.app.refresh(await w.app.sign_in(w.key), resource=f"{PUBLIC_URL}.other.example/mcp")


async def token_at_another_address_of_the_store(w):
    other = w.server(public_url="https://other.example", allowed_hosts="memory.example")
    return await in_memory(other).use(await w.app.sign_in(w.key))


async def token_at_a_server_without_oauth(w):
    return await in_memory(w.server(public_url=None, allowed_hosts="memory.example")).use(await w.app.sign_in(w.key))


async def expired_token(w):
    tokens = await w.app.sign_in(w.key)
    w.clock.advance(minutes=61)
    return await w.app.use(tokens)


async def refresh_token_as_a_token(w):
    return await w.app.use({"access_token": (await w.app.sign_in(w.key))["refresh_token"]})


async def token_as_a_refresh_token(w):
    return await w.app.refresh({"refresh_token": (await w.app.sign_in(w.key))["access_token"]})


async def token_on_the_consent_page(w):
    return await w.app.consent((await w.app.sign_in(w.key))["access_token"])


async def reused_refresh_token(w):
    first = latest = await w.app.sign_in(w.key)
    for _ in range(5):
        latest = (await w.app.refresh(latest)).json()
    refused = await w.app.refresh(first)
    assert ((await w.app.use(latest)).status_code, (await w.app.refresh(latest)).status_code) == (401, 400)
    return refused


async def refresh_after_90_idle_days(w):
    tokens = await w.app.sign_in(w.key)
    w.clock.advance(days=89)
    await w.app.sign_in(w.key)
    w.clock.advance(days=2)
    return await w.app.refresh(tokens)


async def refresh_that_asks_for_more(w):
    return await w.app.refresh(await w.app.sign_in(w.key, {"read_only": "on"}), scope="memory:read memory:write")


async def revoked_key(w):
    tokens = await w.app.sign_in(w.key)
    await w.memory.revoke_key(w.key_id)
    assert (await w.app.refresh(tokens)).json()["error"] == "invalid_grant"
    assert await w.memory.list_grants() == ()
    return await w.app.use(tokens)


async def changed_key_of_the_environment(w):
    before = in_memory(w.server(api_key="first"))
    tokens = await before.sign_in("first")
    assert (await before.use(tokens)).status_code == 200
    return await in_memory(w.server(api_key="second")).use(tokens)


async def wrong_key(w):
    return await w.app.consent("mcpm_guess")


async def wrong_client_secret(w):
    await w.app.register(token_endpoint_auth_method="client_secret_post")
    return await w.app.redeem(await w.app.code(w.key), client_secret=None)


async def registration_unused_for_a_day(w):
    w.clock.advance(hours=25)
    return await w.app.authorize()


async def markup_in_a_name(w):
    return await w.app.register(client_name="<img src=x onerror=alert(1)>")


async def reversed_text_in_a_name(w):
    return await w.app.register(client_name="edual\u202eC")


async def script_as_a_redirect(w):
    return await w.app.register(redirect_uris=["JavaScript:alert(1)"])


async def redirect_without_tls(w):
    return await w.app.register(redirect_uris=["http://app.example/callback"])


async def form_from_another_origin(w):
    return await w.app.consent(w.key, headers={"Origin": "https://other.example"})


async def form_from_an_origin_that_other_routes_let_in(w):
    return await w.app.consent(w.key, headers={"Origin": "http://localhost:3000"})


async def metadata_host_off_the_list(w):
    return await w.app.authorize(client_id=w.unlisted.publish())


async def listed_host_as_a_user_name(w):
    return await w.app.authorize(client_id=w.unlisted.publish().replace("//", f"//{w.listed.name}@"))


async def metadata_redirected_off_the_list(w):
    w.listed.documents["/moved"] = w.unlisted.publish()
    return await w.app.authorize(client_id=f"http://{w.listed.name}/moved")


async def metadata_of_another_client(w):
    return await w.app.authorize(client_id=w.listed.publish(client_id="https://app.example/client.json"))


async def markup_in_metadata(w):
    return await w.app.authorize(client_id=w.listed.publish(client_name="<b>Chat</b>"))


async def endless_metadata(w):
    return await w.app.authorize(client_id=w.listed.publish(padding="x" * 40_000))


REFUSALS = [
    (wrong_verifier, 400, "invalid_grant"),
    (no_pkce, 302, "error=invalid_request"),
    (plain_pkce, 302, "error=invalid_request"),
    (reused_code, 400, "invalid_grant"),
    (expired_code, 400, "invalid_grant"),
    (code_of_another_client, 400, "invalid_grant"),
    (code_as_a_token, 401, "revoked"),
    (other_redirect_at_authorize, 400, "not one that this client registered"),
    (other_redirect_at_consent, 400, "not one that this app registered"),
    (other_redirect_at_token, 400, "redirect_uri did not match"),
    (other_audience_at_authorize, 302, "error=invalid_target"),
    (other_audience_at_token, 400, "invalid_target"),
    (other_audience_at_refresh, 400, "invalid_target"),
    (token_at_another_address_of_the_store, 401, "sign in again"),
    (token_at_a_server_without_oauth, 401, "sign in again"),
    (expired_token, 401, "expired"),
    (refresh_token_as_a_token, 401, "revoked"),
    (token_as_a_refresh_token, 400, "invalid_grant"),
    (token_on_the_consent_page, 401, "This key is unknown"),
    (reused_refresh_token, 400, "invalid_grant"),
    (refresh_after_90_idle_days, 400, "invalid_grant"),
    (refresh_that_asks_for_more, 400, "invalid_scope"),
    (revoked_key, 401, "revoked"),
    (changed_key_of_the_environment, 401, "revoked"),
    (wrong_key, 401, "This key is unknown"),
    (wrong_client_secret, 401, "invalid_client"),
    (registration_unused_for_a_day, 400, "has expired"),
    (markup_in_a_name, 400, "without markup"),
    (reversed_text_in_a_name, 400, "control codes"),
    (script_as_a_redirect, 400, "must be https"),
    (redirect_without_tls, 400, "must be https"),
    (form_from_another_origin, 403, "Origin"),
    (form_from_an_origin_that_other_routes_let_in, 403, "another site"),
    (metadata_host_off_the_list, 400, "MCP_MEMORY_CLIENT_METADATA_HOSTS"),
    (listed_host_as_a_user_name, 400, "MCP_MEMORY_CLIENT_METADATA_HOSTS"),
    (metadata_redirected_off_the_list, 400, "answered 302"),
    (metadata_of_another_client, 400, "another client_id"),
    (markup_in_metadata, 400, "without markup"),
    (endless_metadata, 400, "32,768 bytes"),
]


@pytest.mark.parametrize(("attempt", "status", "cause"), REFUSALS, ids=[each[0].__name__ for each in REFUSALS])
async def test_each_wrong_step_is_refused(world, attempt, status, cause):
    response = await attempt(world)
    assert response.status_code == status, response.text
    assert cause in response.headers.get("Location", response.text)
    if status == 302:
        assert sent_back(response).items() >= {"state": "a b&c", "iss": PUBLIC_URL}.items()
        assert "code" not in sent_back(response)
    assert world.unlisted.asked == []
