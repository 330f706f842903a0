//! Tokens from an identity provider.

mod source;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use jsonwebtoken::errors::ErrorKind;
use serde::Deserialize;
use syncline_replica::Access;
use syncline_transport::tls::ClientTls;
use syncline_wire::native::{Token, TokenFault};

use self::source::{Place, Source};
use super::key::Key;
use super::{Authenticator, KeysError, claims};

/// Takes the tokens that one provider, such as Auth0, Clerk, Keycloak, Supabase or Entra, issues for this hub.
///
/// Its keys are kept for as long as it allows, up to ten minutes, and through any outage. A token with an unknown `kid` has them
/// fetched again: three times at once, and then once in ten seconds. Give its tokens rooms with [`Rules::rights`](crate::Rules::rights).
///
/// ```no_run
/// # async fn start() -> Result<(), Box<dyn std::error::Error>> {
/// let provider = syncline::IdentityProvider::builder("https://id.example.com/jwks.json", "https://id.example.com/")
///     .audience("https://sync.example.com")
///     .load()
///     .await?;
/// let hub = syncline::Hub::builder("hub").authenticator(provider).start().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct IdentityProvider {
    source: Arc<Source>,
    issuers: Vec<String>,
    audiences: Vec<String>,
}

/// The choices for an [`IdentityProvider`].
#[must_use]
pub struct ProviderBuilder {
    keys: String,
    issuers: Vec<String>,
    audiences: Vec<String>,
    tls: ClientTls,
}

/// What a token says before its signature is checked.
#[derive(Deserialize)]
struct Address {
    iss: Option<String>,
    aud: Option<Audience>,
    iat: Option<f64>,
    /// Entra's tenant.
    tid: Option<serde_json::Value>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Audience {
    One(String),
    Several(Vec<String>),
}

impl ProviderBuilder {
    /// Takes this `iss` too. All issuers share one space of subjects.
    pub fn issuer(mut self, issuer: impl Into<String>) -> Self {
        self.issuers.push(issuer.into());
        self
    }

    /// Takes only tokens whose `aud` has this, or another that is given. With none, it takes only tokens that have no `aud`.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audiences.push(audience.into());
        self
    }

    /// Trusts these roots for its certificate, and not the system's.
    pub fn tls(self, tls: ClientTls) -> Self {
        Self { tls, ..self }
    }

    /// Reads the keys. It is no error if the provider is down, since that passes; until then tokens are told to come again.
    pub async fn load(self) -> Result<IdentityProvider, KeysError> {
        let source = Source::open(Place::named(&self.keys, self.tls).await?).await?;
        Ok(IdentityProvider { source, issuers: self.issuers, audiences: self.audiences })
    }
}

impl IdentityProvider {
    /// `keys` is the URL or the file of its JSON Web Key Set, and `issuer` is its tokens' `iss`, to the letter.
    pub fn builder(keys: impl Into<String>, issuer: impl Into<String>) -> ProviderBuilder {
        ProviderBuilder {
            keys: keys.into(),
            issuers: vec![issuer.into()],
            audiences: Vec::new(),
            tls: ClientTls::default(),
        }
    }

    /// Reads its keys again now. After an error it has the last ones.
    pub async fn refresh(&self) -> Result<(), KeysError> {
        self.source.refresh().await.map_err(|failure| failure.error)
    }

    fn check_address(&self, Address { iss, aud, .. }: &Address) -> Result<(), String> {
        if !iss.as_ref().is_some_and(|issuer| self.issuers.contains(issuer)) {
            return Err(format!(
                "its issuer is {:.200?}, and this hub takes {:?}",
                iss.as_deref().unwrap_or_default(),
                self.issuers
            ));
        }
        let named = match aud {
            Some(Audience::One(one)) => std::slice::from_ref(one),
            Some(Audience::Several(several)) => several,
            None => &[],
        };
        match named.iter().any(|name| self.audiences.contains(name))
            || (named.is_empty() && self.audiences.is_empty())
        {
            true => Ok(()),
            false => Err(format!(
                "its audience is {:.200}, and this hub takes {:?}",
                format!("{named:?}"),
                self.audiences
            )),
        }
    }
}

fn refused(cause: &str) -> TokenFault {
    tracing::info!(cause, "a token is not valid");
    TokenFault::Invalid
}

#[async_trait]
impl Authenticator for IdentityProvider {
    async fn authenticate(&self, token: &Token) -> Result<Access, TokenFault> {
        let unread = jsonwebtoken::dangerous::insecure_decode::<Address>(token.expose());
        let (id, address) = unread
            .map(|it| (it.header.kid, it.claims))
            .map_err(|_| refused("it is no JSON Web Token, or its algorithm is not known here"))?;
        self.check_address(&address).map_err(|cause| refused(&cause))?;
        let keys =
            self.source.keys_for(id.as_deref(), address.iat).await.ok_or(TokenFault::Unchecked)?;
        let tenant = address.tid.as_ref().and_then(|tenant| tenant.as_str());
        let is_for_tenant = |key: &&Key| {
            key.issuer
                .as_ref()
                .zip(tenant)
                .is_none_or(|(of, tenant)| of.contains("{tenantid}") || of.contains(tenant))
        };
        let mut cause = format!(
            "none of the provider's keys has signed it; its kid is {:.100?}",
            id.unwrap_or_default()
        );
        for key in keys.iter().filter(is_for_tenant) {
            match key.verify(token, true).map_err(|error| error.into_kind()) {
                Ok(claims) => {
                    return claims::to_access(claims, true).map_err(|fault| match fault {
                        TokenFault::Invalid => {
                            refused("its sub must be a text, and its exp and iat times")
                        }
                        other => other,
                    });
                }
                Err(ErrorKind::ImmatureSignature) => cause = "its nbf is still to come".into(),
                Err(
                    ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name),
                ) => cause = format!("its {name} is missing or no time"),
                Err(_) => {}
            }
        }
        Err(refused(&cause))
    }
}

impl fmt::Debug for IdentityProvider {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("IdentityProvider")
            .field("issuers", &self.issuers)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for ProviderBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ProviderBuilder")
            .field("issuers", &self.issuers)
            .finish_non_exhaustive()
    }
}
