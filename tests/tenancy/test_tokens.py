from rest_framework.test import APIClient

from cluster.tenancy.models import Token
from cluster.tenancy.services import is_join_token, user_for_token
from tests.rest.stage import later, listed, made, refusal, reply, trail


def client_with(token):
    client = APIClient(headers={"Authorization": f"Bearer {token['token']}"})
    client.default_format = "json"
    return client


def test_a_token_is_shown_once_and_stored_hashed(api, member):
    token = made(api, "tokens", user="member", name="laptop")
    secret = token.pop("token")
    assert reply(api.get("/api/tokens/", {"user": "member"}))["results"] == [token]
    assert user_for_token(secret) == member
    assert not is_join_token(secret)
    assert secret not in str(list(Token.objects.values())) + api.get("/api/audit/").text


def test_a_join_token_is_no_users(api, api_as, operator):
    secret = made(api, "tokens", kind="join")["token"]
    assert is_join_token(secret)
    assert user_for_token(secret) is None
    assert listed(api, "tokens", "user", kind="join") == [None]
    assert "has no user" in refusal(api.post("/api/tokens/", {"kind": "join", "user": "admin"}), "user")
    reply(api_as(operator).post("/api/tokens/", {"kind": "join"}), 403)


def test_an_unknown_user_is_named_but_only_to_an_admin(api, api_as, member):
    assert "did you mean 'member'" in refusal(api.post("/api/tokens/", {"user": "membr"}), "user")
    reply(api_as(member).post("/api/tokens/", {"user": "admn"}), 403)


def test_a_revoked_token_stops_working(api, member):
    token = made(api, "tokens", user="member")
    reply(client_with(token).get("/api/me/"))
    reply(api.delete(f"/api/tokens/{token['id']}/"), 204)
    reply(client_with(token).get("/api/me/"), 401)
    reply(api.delete(f"/api/tokens/{token['id']}/"), 404)
    assert [entry["before"]["user"] for entry in trail(api, "token.revoke")] == ["member"]


def test_an_expired_token_stops_working_and_stays_listed(api, member):
    assert "in the past" in refusal(api.post("/api/tokens/", {"expires_at": later(hours=-1)}), "expires_at")
    token = made(api, "tokens", user="member", name="laptop", expires_at=later(hours=1))
    reply(client_with(token).get("/api/me/"))
    assert reply(api.patch(f"/api/tokens/{token['id']}/", {"expires_at": later(seconds=-1)}))["name"] == "laptop"
    reply(client_with(token).get("/api/me/"), 401)
    reply(api.patch(f"/api/tokens/{token['id']}/", {"expires_at": None}))
    reply(client_with(token).get("/api/me/"))


def test_people_keep_their_own_tokens_but_cannot_outlast_an_expiry(api, member):
    token = made(api, "tokens", user="member", expires_at=later(hours=1, microseconds=123_457))
    own = client_with(token)
    assert listed(own, "tokens") == [token["id"]]
    reply(own.patch(f"/api/tokens/{token['id']}/", {"name": "laptop"}))
    for expiry in (None, later(days=1)):
        reply(own.patch(f"/api/tokens/{token['id']}/", {"expires_at": expiry}), 403)
        assert made(own, "tokens", expires_at=expiry)["expires_at"] == token["expires_at"]
