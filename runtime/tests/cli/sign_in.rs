//! Tokens from an identity provider, against a mock of each one's keys and tokens.

use std::sync::LazyLock;
use std::time::SystemTime;

use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{self, EcdsaKeyPair, KeyPair as _};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use crate::harness::{Hub, World};
use crate::web::{Http, Mock};

const ISSUER: &str = "https://id.test/";

static RSA: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());
static EC: LazyLock<EcdsaKeyPair> =
    LazyLock::new(|| EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap());

fn joined(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn rsa(more: Value) -> Value {
    let [n, e] = [
        RSA.public_key().modulus().big_endian_without_leading_zero(),
        RSA.public_key().exponent().big_endian_without_leading_zero(),
    ];
    joined(json!({"kty": "RSA", "kid": "k", "n": BASE64.encode(n), "e": BASE64.encode(e)}), more)
}

fn ec(more: Value) -> Value {
    let (x, y) = EC.public_key().as_ref()[1..].split_at(32);
    joined(
        json!({"kty": "EC", "kid": "k", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y)}),
        more,
    )
}

fn sign(algorithm: &str, key: &str, claims: Value) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let claims = joined(
        json!({"iss": ISSUER, "sub": "ada", "org": "acme", "iat": now - 5, "exp": now + 600}),
        claims,
    );
    let content = [json!({"alg": algorithm, "kid": key}), claims]
        .map(|part| BASE64.encode(part.to_string()))
        .join(".");
    let (random, mut bytes) = (aws_lc_rs::rand::SystemRandom::new(), vec![0; 256]);
    match algorithm {
        "RS256" => {
            RSA.sign(&signature::RSA_PKCS1_SHA256, &random, content.as_bytes(), &mut bytes).unwrap()
        }
        "PS256" => {
            RSA.sign(&signature::RSA_PSS_SHA256, &random, content.as_bytes(), &mut bytes).unwrap()
        }
        "ES256" => bytes = EC.sign(&random, content.as_bytes()).unwrap().as_ref().into(),
        _ => {
            bytes = aws_lc_rs::hmac::sign(
                &aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, &[7; 32]),
                content.as_bytes(),
            )
            .as_ref()
            .into()
        }
    }
    format!("{content}.{}", BASE64.encode(bytes))
}

fn start(world: &World, keys: &str, more: &[&str]) -> Hub {
    let rules = world
        .file("rules.js", "export const rights = (claims) => ({ write: [`${claims.org}/*`] });");
    Hub::with(
        &world.path("hub"),
        &[&["--jwks", keys, "--issuer", ISSUER, "--rules", &rules], more].concat(),
    )
}

fn status(hub: &Hub, token: &str) -> u16 {
    Http::to(&hub.url).bearing(token).get("/v1/cells?room=acme/r").status()
}

#[test]
fn the_keys_and_tokens_of_each_provider_are_taken() {
    let encrypting = rsa(json!({"kid": "e", "use": "enc", "alg": "RSA-OAEP"}));
    let tenant = json!({"use": "sig", "x5t": "k", "issuer": "https://login.test/{tenantid}/v2.0"});
    for (name, keys, algorithm, claims) in [
        (
            "Auth0",
            json!([rsa(json!({"use": "sig", "alg": "RS256"}))]),
            "RS256",
            json!({"sub": "auth0|1", "aud": ["sync", "https://id.test/userinfo"]}),
        ),
        ("Auth0 with PSS", json!([rsa(json!({"use": "sig"}))]), "PS256", json!({"aud": "sync"})),
        (
            "Clerk",
            json!([rsa(json!({"use": "sig", "alg": "RS256"}))]),
            "RS256",
            json!({"azp": "https://app.test", "nbf": 1}),
        ),
        (
            "Keycloak",
            json!([encrypting, {"kty": "AKP"}, rsa(json!({"alg": "RS256"}))]),
            "RS256",
            json!({"aud": ["sync", "account"]}),
        ),
        (
            "Supabase",
            json!([ec(json!({"alg": "ES256", "key_ops": ["verify"], "ext": true}))]),
            "ES256",
            json!({"aud": "sync", "read": true}),
        ),
        ("Entra", json!([rsa(tenant)]), "RS256", json!({"aud": "sync", "tid": "t1"})),
    ] {
        let (world, issuer) = (World::new(), Mock::start(200, json!({"keys": keys})));
        let hub = start(
            &world,
            &issuer.url,
            if claims["aud"].is_null() { &[] } else { &["--audience", "sync"] },
        );
        let token = sign(algorithm, "k", claims);
        world
            .replica("a")
            .with(&["--hub", &hub.url, "--timeout", "120", "--token", &token])
            .ok(&["put", "acme/r", "a", "1"]);
        assert_eq!((status(&hub, &token), issuer.requests.try_iter().count()), (200, 1), "{name}");
    }
}

#[test]
fn a_token_for_anything_else_is_refused() {
    let secret = json!({"kty": "oct", "kid": "s", "k": BASE64.encode([7; 32])});
    let keys = [
        rsa(json!({"alg": "RS256", "issuer": "https://login.test/t1/v2.0"})),
        rsa(json!({"kid": "e", "use": "enc"})),
        secret,
    ];
    let (world, issuer) = (World::new(), Mock::start(200, json!({"keys": keys})));
    let hub = start(&world, &issuer.url, &["--audience", "sync", "--keys", &world.keys()]);
    let ours = |claims| joined(json!({"aud": "sync"}), claims);
    for claims in [
        json!({"aud": "other"}),
        json!({"aud": null}),
        json!({"iss": "https://id.test"}),
        json!({"iss": null}),
        json!({"exp": 1}),
        json!({"nbf": 1e11}),
        json!({"sub": ""}),
        json!({"tid": "t2"}),
    ] {
        assert_eq!(status(&hub, &sign("RS256", "k", ours(claims.clone()))), 401, "{claims}");
    }
    for (algorithm, key) in [
        ("PS256", "k"),
        ("HS256", "k"),
        ("none", "k"),
        ("RS256", "e"),
        ("HS256", "s"),
        ("ES256", "k"),
    ] {
        assert_eq!(status(&hub, &sign(algorithm, key, ours(json!({})))), 401, "{algorithm} {key}");
    }
    assert_eq!(
        status(&hub, &sign("RS256", "k", ours(json!({"org": "other", "write": ["*"]})))),
        404
    );
    assert_eq!(
        [sign("RS256", "k", ours(json!({}))), world.token("service --read *")]
            .map(|token| status(&hub, &token)),
        [200, 200]
    );
}

#[test]
fn keys_are_fetched_for_a_new_kid_at_a_bounded_rate_and_outlast_an_outage() {
    let (world, issuer) = (World::new(), Mock::start(200, json!({"keys": [rsa(json!({}))]})));
    let (hub, started) = (start(&world, &issuer.url, &[]), std::time::Instant::now());
    issuer.answer(200, json!({"keys": [ec(json!({"kid": "new"}))]}));
    let (old, new) = (sign("RS256", "k", json!({})), sign("ES256", "new", json!({})));
    assert_eq!([&old, &new, &old].map(|token| status(&hub, token)), [200, 200, 401]);
    issuer.answer(500, "");
    for number in 0..30 {
        assert_ne!(status(&hub, &sign("ES256", &number.to_string(), json!({}))), 200);
    }
    assert!(issuer.requests.try_iter().count() as u64 <= 4 + started.elapsed().as_secs() / 10);
    assert_eq!(status(&hub, &new), 200);
    // Its key may be one that the hub could not fetch, so its holder is not told to give up.
    assert_eq!(status(&hub, &sign("ES256", "newer", json!({"iat": 4e9, "exp": 5e9}))), 503);
}

#[test]
fn a_hub_starts_while_its_provider_is_down_but_not_with_a_wrong_address() {
    let (world, issuer, token) =
        (World::new(), Mock::start(404, ""), sign("ES256", "k", json!({})));
    let serve = ["serve", "--listen", "127.0.0.1:0", "--jwks", &issuer.url, "--issuer", ISSUER];
    world.run(&serve).expect(1, "404");
    issuer.answer(200, json!({"issuer": ISSUER}));
    world.run(&serve).expect(1, "jwks_uri");
    world.run(&serve[..5]).expect(2, "--issuer");
    issuer.answer(503, "");
    let hub = start(&world, &issuer.url, &[]);
    assert_eq!(status(&hub, &token), 503);
    issuer.answer(200, json!({"keys": [ec(json!({}))]}));
    assert_eq!(status(&hub, &token), 200);
}

#[test]
fn a_file_of_keys_may_have_unusable_ones_and_may_be_an_issuers() {
    let world = World::new();
    let keys = world.file(
        "set.json",
        format!("\u{feff}{}\r\n", json!({"keys": [{"kty": "AKP"}, ec(json!({}))]})),
    );
    let [bare, addressed] = [json!({"read": ["*"]}), json!({"read": ["*"], "aud": "sync"})]
        .map(|claims| sign("ES256", "k", claims));
    for (options, expected) in
        [(&[][..], [200, 401]), (&["--issuer", ISSUER, "--audience", "sync"], [401, 200])]
    {
        let hub = Hub::with(&world.path("hub"), &[&["--keys", &keys], options].concat());
        assert_eq!([&bare, &addressed].map(|token| status(&hub, token)), expected);
    }
}
