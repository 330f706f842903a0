//! Turning a token into what its holder may do.

mod claims;
mod key;
mod keys;
mod provider;

use async_trait::async_trait;
use syncline_replica::Access;
use syncline_wire::native::{Token, TokenFault};

pub use self::keys::{Keys, KeysError};
pub use self::provider::{IdentityProvider, ProviderBuilder};

/// A hub's check of tokens. [`Keys`] and [`IdentityProvider`] are built in; implement this for an identity system of your own.
///
/// ```
/// use syncline::{Access, Authenticator, Principal, Token, TokenFault};
///
/// struct Sessions(std::collections::HashMap<String, String>);
///
/// #[async_trait::async_trait]
/// impl Authenticator for Sessions {
///     async fn authenticate(&self, token: &Token) -> Result<Access, TokenFault> {
///         let user = self.0.get(token.expose()).ok_or(TokenFault::Invalid)?;
///         let home = format!("users/{user}/*").parse().map_err(|_| TokenFault::Invalid)?;
///         Ok(Access::new(Principal::new(&**user)).write(home))
///     }
/// }
/// ```
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// Checks a token, when a link opens and at each renewal. The hub itself enforces
    /// [`Access::expires_at`]. If the check cannot be made, say [`TokenFault::Unchecked`], and the
    /// client comes back with the same token.
    async fn authenticate(&self, token: &Token) -> Result<Access, TokenFault>;
}
