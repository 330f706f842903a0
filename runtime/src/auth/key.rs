//! One key of a JSON Web Key Set.

use jsonwebtoken::errors::Error;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, EncodingKey, Validation};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use syncline_wire::native::{Json, Token};

use super::KeysError;

/// HS256 needs a key as long as its hash (RFC 7518, section 3.2).
pub(super) const SECRET_BYTES: usize = 32;

/// How far ahead of the hub's an issuer's clock may be.
const SKEW_SECONDS: u64 = 60;

/// A set as it is written, with the keys that are of no use here.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct KeySet {
    pub(super) keys: Vec<Value>,
}

#[derive(Clone)]
pub(super) struct Key {
    pub(super) id: Option<String>,
    /// Its own, or if it names none, those of its type.
    pub(super) algorithms: Vec<Algorithm>,
    verifier: DecodingKey,
    pub(super) signer: Option<EncodingKey>,
    /// Entra says whose tokens each key may sign.
    pub(super) issuer: Option<String>,
}

impl KeySet {
    pub(super) fn from_json(json: &str) -> Result<Self, KeysError> {
        let place = |error: serde_json::Error| {
            KeysError::Malformed(format!("see line {}, column {}", error.line(), error.column()))
        };
        serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(place)
    }

    /// Those that can check a signature. It is an error if there is none.
    pub(super) fn usable(&self) -> Result<Vec<Key>, KeysError> {
        let (mut keys, mut causes) = (Vec::new(), Vec::new());
        for (jwk, number) in self.keys.iter().zip(1..) {
            match Key::read(jwk) {
                Ok(key) => keys.push(key),
                Err(cause) => causes.push(format!("key {number}: {cause}")),
            }
        }
        if keys.is_empty() {
            return Err(KeysError::Malformed(if causes.is_empty() {
                "it has no key".into()
            } else {
                causes.join("; ")
            }));
        }
        causes.iter().for_each(|cause| tracing::info!(cause, "passing over a key"));
        Ok(keys)
    }
}

impl Key {
    fn read(jwk: &Value) -> Result<Self, &'static str> {
        use Algorithm::*;
        let text = |name: &str| jwk[name].as_str();
        let may_verify = jwk["key_ops"]
            .as_array()
            .is_none_or(|uses| uses.iter().any(|it| it == "verify" || it == "sign"));
        if text("use").is_some_and(|purpose| purpose != "sig") || !may_verify {
            return Err("it is not for signatures");
        }
        let algorithms = match (text("alg"), text("kty"), text("crv")) {
            (Some(name), ..) => vec![
                name.parse()
                    .map_err(|_| "its \"alg\" is none that signs, or none that is known here")?,
            ],
            (_, Some("RSA"), _) => vec![RS256, RS384, RS512, PS256, PS384, PS512],
            (_, Some("EC"), Some("P-256")) => vec![ES256],
            (_, Some("EC"), Some("P-384")) => vec![ES384],
            (_, Some("OKP"), Some("Ed25519")) => vec![EdDSA],
            (_, Some("oct"), _) => vec![HS256],
            _ => return Err("its type is not known here"),
        };
        let verifier = Jwk::deserialize(jwk).ok().and_then(|jwk| DecodingKey::from_jwk(&jwk).ok());
        let verifier = verifier.ok_or("its material is unreadable")?;
        let signer = match verifier.try_get_as_bytes() {
            Ok(secret) if verifier.family() == AlgorithmFamily::Hmac => Some(
                EncodingKey::from_secret(secret)
                    .ok()
                    .filter(|_| secret.len() >= SECRET_BYTES)
                    .ok_or("it is under 256 bits")?,
            ),
            _ => None,
        };
        Ok(Self {
            id: text("kid").map(Into::into),
            algorithms,
            verifier,
            signer,
            issuer: text("issuer").map(Into::into),
        })
    }

    /// The claims of a token that it has signed, and that has begun. One with an audience passes only if that is checked elsewhere.
    pub(super) fn verify(&self, token: &Token, is_audience_checked: bool) -> Result<Json, Error> {
        let mut validation = Validation::new(self.algorithms[0]);
        validation.algorithms.clone_from(&self.algorithms);
        // The library counts in whole seconds.
        (validation.validate_exp, validation.validate_nbf) = (false, true);
        (validation.leeway, validation.validate_aud) = (SKEW_SECONDS, !is_audience_checked);
        Ok(jsonwebtoken::decode(token.expose(), &self.verifier, &validation)?.claims)
    }
}
