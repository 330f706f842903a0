//! What a token says, as the access that it stands for.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use syncline_replica::{Access, Principal};
use syncline_wire::native::{Json, JsonError, Rights, RoomSet, TokenFault};

/// Times are in seconds since 1970, with fractions.
#[derive(Serialize, Deserialize)]
struct Claims {
    sub: String,
    iat: Option<f64>,
    exp: f64,
    /// The machine whose clock gave those times.
    #[serde(default)]
    syncline_clock: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Grants {
    #[serde(flatten)]
    rights: Rights,
    #[serde(skip_serializing_if = "RoomSet::is_empty")]
    own: RoomSet,
}

/// Stands for this machine, without giving its name away.
static CLOCK: LazyLock<String> = LazyLock::new(|| {
    blake3::hash(gethostname::gethostname().as_encoded_bytes()).to_hex()[..12].to_owned()
});

fn from_seconds(seconds: f64) -> Result<SystemTime, TokenFault> {
    let since = Duration::try_from_secs_f64(seconds).ok();
    since.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since)).ok_or(TokenFault::Invalid)
}

/// Those of a token that lasts from now.
pub(super) fn of(access: &Access, lasts: Duration) -> Result<BTreeMap<String, Json>, String> {
    let members = |json: Result<Json, JsonError>| {
        json.and_then(|json| json.to::<BTreeMap<String, Json>>())
            .map_err(|error| format!("its claims are no object: {error}"))
    };
    let mut all = members(Ok(access.who().claims().clone()))?;
    all.retain(|name, _| !super::Keys::RESERVED_CLAIMS.contains(&name.as_str()));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let claims = Claims {
        sub: access.principal.to_string(),
        iat: Some(now),
        exp: now + lasts.as_secs_f64(),
        syncline_clock: Some(CLOCK.clone()),
    };
    if claims.sub.is_empty() {
        return Err("its subject is empty".into());
    }
    from_seconds(claims.exp).map_err(|_| "no clock reaches its end")?;
    let grants = Grants { rights: access.rights.clone(), own: access.owns.clone() };
    all.extend(members(Json::new(&claims))?.into_iter().chain(members(Json::new(&grants))?));
    Ok(all)
}

/// For the claims of a token whose signature holds.
pub(super) fn to_access(json: Json, is_from_provider: bool) -> Result<Access, TokenFault> {
    let claims = json
        .to::<Claims>()
        .ok()
        .filter(|claims| !claims.sub.is_empty())
        .ok_or(TokenFault::Invalid)?;
    // A provider may use those names for something else.
    let grants = json
        .to::<Grants>()
        .ok()
        .or(is_from_provider.then(Grants::default))
        .ok_or(TokenFault::Invalid)?;
    let mut access = Access::new(Principal::new(claims.sub));
    access.rights = grants.rights;
    access.issued_at = claims.iat.map(from_seconds).transpose()?;
    access.has_foreign_clock = claims.syncline_clock.as_ref() != Some(&CLOCK);
    (access.claims, access.is_from_provider) = (Some(json), is_from_provider);
    if *access.expires_at.insert(from_seconds(claims.exp)?) <= SystemTime::now() {
        return Err(TokenFault::Expired);
    }
    Ok(grants.own.iter().cloned().fold(access, Access::own))
}
