//! JSON Web Tokens, and the file of keys that signs them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs};

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::Header;
use serde_json::json;
use syncline_replica::Access;
use syncline_wire::native::{Token, TokenFault};

use super::key::{Key, KeySet, SECRET_BYTES};
use super::{Authenticator, claims};

/// The keys that a hub trusts, as a JSON Web Key Set.
///
/// Any of them verifies, each only with its own `alg`, so the set may hold an issuer's public keys. The first secret
/// one signs. Those that cannot check a signature are passed over. For tokens with an audience, see [`IdentityProvider`](super::IdentityProvider).
#[derive(Clone)]
pub struct Keys {
    set: KeySet,
    keys: Vec<Key>,
}

/// Why keys cannot be read, written or used. It never quotes one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeysError {
    /// The file cannot be read or written.
    #[error("{}: {cause}", .path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
    /// The text is no usable key set.
    #[error(
        "the keys are not a JSON Web Key Set, such as a provider publishes or `syncline keygen` writes: {0}"
    )]
    Malformed(String),
    /// The system has no randomness.
    #[error("cannot draw a key: {0}")]
    Random(String),
    /// There is no token for that access.
    #[error("cannot make a token: {0}")]
    Unsigned(String),
    /// An identity provider's keys cannot be had.
    #[error("cannot get the keys from {from}: {cause}")]
    Fetch {
        /// Its origin.
        from: String,
        /// What has happened.
        cause: String,
    },
}

impl Keys {
    /// The claims that a hub reads or checks itself.
    pub const RESERVED_CLAIMS: &[&str] = &[
        "sub",
        "iat",
        "exp",
        "nbf",
        "aud",
        "iss",
        "read",
        "write",
        "read_keys",
        "write_keys",
        "own",
        "syncline_clock",
    ];

    /// One new secret key.
    pub fn generate() -> Result<Self, KeysError> {
        Self { set: KeySet::default(), keys: Vec::new() }.rotated()
    }

    /// Adds a new key that signs from now on. Tokens that the others signed still hold.
    pub fn rotated(mut self) -> Result<Self, KeysError> {
        let random = |error: getrandom::Error| KeysError::Random(error.to_string());
        let mut secret = [0; SECRET_BYTES];
        getrandom::fill(&mut secret).map_err(random)?;
        let id = format!("{:08x}", getrandom::u32().map_err(random)?);
        self.set.keys.insert(
            0,
            json!({"alg": "HS256", "kid": id, "kty": "oct", "k": URL_SAFE_NO_PAD.encode(secret)}),
        );
        Self::from_set(self.set)
    }

    /// Reads a key set.
    pub fn from_json(json: &str) -> Result<Self, KeysError> {
        Self::from_set(KeySet::from_json(json)?)
    }

    fn from_set(set: KeySet) -> Result<Self, KeysError> {
        Ok(Self { keys: set.usable()?, set })
    }

    /// Reads a key set from a file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, KeysError> {
        let failed = |cause| KeysError::File { path: path.as_ref().to_owned(), cause };
        Self::from_json(&fs::read_to_string(&path).map_err(failed)?)
    }

    /// Writes a file that only its owner can read, whole or not at all. Unless told to `replace`
    /// it, it leaves an existing one as it is.
    pub fn save(&self, path: impl AsRef<Path>, replace: bool) -> Result<(), KeysError> {
        let path = path.as_ref();
        let write = || {
            let folder = std::path::absolute(path)?.with_file_name("");
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(file, "{}", serde_json::to_string_pretty(&self.set)?)?;
            file.as_file().sync_all()?;
            if replace { file.persist(path) } else { file.persist_noclobber(path) }?;
            Ok(())
        };
        write().map_err(|cause| KeysError::File { path: path.to_owned(), cause })
    }

    /// Makes a token for `access` that lasts from now. The times in `access` play no part. Its
    /// [claims](Access::claims) go in too, but for the [reserved](Self::RESERVED_CLAIMS) ones.
    pub fn sign(&self, access: &Access, lasts: Duration) -> Result<Token, KeysError> {
        let unsigned = |cause: &dyn fmt::Display| KeysError::Unsigned(cause.to_string());
        let signing = self.keys.iter().find_map(|key| Some((key, key.signer.as_ref()?)));
        let (key, signer) = signing.ok_or_else(|| unsigned(&"all of the keys are public ones"))?;
        let claims = claims::of(access, lasts).map_err(KeysError::Unsigned)?;
        let header = Header { kid: key.id.clone(), ..Header::new(key.algorithms[0]) };
        let token =
            jsonwebtoken::encode(&header, &claims, signer).map_err(|error| unsigned(&error))?;
        token.parse().map_err(|_| unsigned(&"it has too many patterns or claims for one token"))
    }

    /// Checks a token's signature and its time.
    pub fn verify(&self, token: &Token) -> Result<Access, TokenFault> {
        let claims = self.keys.iter().find_map(|key| key.verify(token, false).ok());
        claims::to_access(claims.ok_or(TokenFault::Invalid)?, false)
    }
}

#[async_trait]
impl Authenticator for Keys {
    async fn authenticate(&self, token: &Token) -> Result<Access, TokenFault> {
        self.verify(token)
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.keys.iter().map(|key| &key.id)).finish()
    }
}
