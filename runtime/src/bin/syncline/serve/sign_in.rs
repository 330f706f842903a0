//! Whose tokens a hub takes.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use clap::{ArgGroup, Args};
use syncline::{
    Access, Authenticator, IdentityProvider, Keys, KeysError, ProviderBuilder, Timing, Token,
    TokenFault,
};

use super::limits::shown_time;
use crate::args::seconds;

#[derive(Args)]
#[command(next_help_heading = "Sign-in", group = ArgGroup::new("checks").args(["keys", "jwks"]).multiple(true))]
pub struct SignInOptions {
    /// Let in the tokens that these keys signed; without this or --jwks, only this machine is served. SIGHUP reads them again
    #[arg(long, value_name = "FILE")]
    pub keys: Option<PathBuf>,
    /// Let in an identity provider's tokens, by the keys at this URL or in this file
    #[arg(long, value_name = "URL | FILE", requires = "issuer")]
    pub jwks: Option<PathBuf>,
    /// Their `iss`, to the letter; repeat it for more. Without --jwks, it holds for the tokens of --keys
    #[arg(long, value_name = "ISS", requires = "checks")]
    issuer: Vec<String>,
    /// What their `aud` must have; repeat it for others. Without it, they must have none
    #[arg(long, value_name = "AUD", requires = "issuer")]
    audience: Vec<String>,
    /// Check no tokens, and serve all that a proxy at this site lets in, given as `https://HOST`; repeat it for more
    #[arg(long, value_name = "SITE", conflicts_with = "checks")]
    pub auth_proxy: Vec<String>,
    /// How far ahead of this machine's clock another issuer's may be; revoking tokens reaches that far
    #[arg(long, value_name = "SECONDS", requires = "checks", default_value = shown_time(Timing::default().token_skew), value_parser = seconds)]
    pub token_skew: Duration,
}

/// It has at least one of them.
#[derive(Clone)]
pub struct SignIn {
    keys: Option<Keys>,
    provider: Option<IdentityProvider>,
}

impl SignInOptions {
    /// The hub's own keys, unless they are an issuer's.
    fn own_keys(&self) -> Option<&PathBuf> {
        self.keys.as_ref().filter(|_| self.jwks.is_some() || self.issuer.is_empty())
    }

    fn provider(&self) -> Option<ProviderBuilder> {
        let (keys, (issuer, others)) =
            (self.jwks.as_ref().or(self.keys.as_ref())?, self.issuer.split_first()?);
        let builder = others.iter().fold(
            IdentityProvider::builder(keys.to_string_lossy(), issuer),
            ProviderBuilder::issuer,
        );
        Some(self.audience.iter().fold(builder, ProviderBuilder::audience))
    }
}

impl SignIn {
    pub async fn load(options: &SignInOptions) -> anyhow::Result<Option<Self>> {
        let keys = options.own_keys().map(Keys::load).transpose()?;
        Ok(match options.provider() {
            Some(provider) => Some(Self { keys, provider: Some(provider.load().await?) }),
            None => keys.is_some().then_some(Self { keys, provider: None }),
        })
    }

    pub async fn reload(&mut self, options: &SignInOptions) {
        let report = |whose: &str, result: Result<(), KeysError>| match result {
            Ok(()) => tracing::info!(whose, "the keys are reloaded"),
            Err(error) => tracing::error!(whose, "the old keys stay: {error}"),
        };
        if let Some(file) = options.own_keys() {
            report("the hub's", Keys::load(file).map(|keys| self.keys = Some(keys)));
        }
        if let Some(provider) = &self.provider {
            report("the provider's", provider.refresh().await);
        }
    }
}

#[async_trait]
impl Authenticator for SignIn {
    async fn authenticate(&self, token: &Token) -> Result<Access, TokenFault> {
        match (
            self.keys.as_ref().map_or(Err(TokenFault::Invalid), |keys| keys.verify(token)),
            &self.provider,
        ) {
            (Err(TokenFault::Invalid), Some(provider)) => provider.authenticate(token).await,
            (verdict, _) => verdict,
        }
    }
}
