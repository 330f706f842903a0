//! Who is on a link, and what they may do.

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use syncline_wire::RoomPattern;
use syncline_wire::native::{Json, Rights, RoomSet};
use web_time::SystemTime;

use crate::Principal;

/// What a token stands for. The admissions that its principal holds add to it.
///
/// ```
/// use syncline_replica::{Access, Principal};
///
/// let access = Access::new(Principal::new("laptop")).write("team/*".parse()?).read("news".parse()?);
/// assert!(access.rights.may_read(&"team/notes".parse()?));
/// assert!(!access.rights.may_write(&"news".parse()?));
/// # Ok::<(), syncline_wire::NameError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// Its holder.
    pub principal: Principal,
    /// The rooms that it may read and write.
    pub rights: Rights,
    /// The rooms to which it may admit others, whoever has claimed them. Owning `*` makes an operator.
    pub owns: RoomSet,
    /// When it was issued. Without this, revoking the principal's tokens shuts it out for good.
    pub issued_at: Option<SystemTime>,
    /// Whether that time is by another machine's clock, which may be up to
    /// [`Timing::token_skew`](crate::Timing::token_skew) ahead. Default: `false`.
    pub has_foreign_clock: bool,
    /// When its links are closed, unless they are renewed.
    pub expires_at: Option<SystemTime>,
    /// All that the token says, as an object, for [`Rules`](crate::Rules) to read.
    pub claims: Option<Json>,
    /// Whether an identity provider has issued it. A [rule](crate::Rules::rights) then replaces its
    /// rights, where it would otherwise add to them. Default: `false`.
    pub is_from_provider: bool,
}

/// Whom a rule is deciding for. It dereferences to the principal.
#[derive(Clone, Copy, Debug)]
pub struct Who<'a> {
    pub(crate) principal: &'a Principal,
    pub(crate) claims: Option<&'a Json>,
}

impl<'a> Who<'a> {
    /// Its token's claims, as an object. Without a token, that is empty.
    pub fn claims(&self) -> &'a Json {
        static NONE: LazyLock<Json> = LazyLock::new(|| Json::from_own("{}"));
        self.claims.unwrap_or(&NONE)
    }
}

impl Deref for Who<'_> {
    type Target = Principal;

    fn deref(&self) -> &Principal {
        self.principal
    }
}

impl Access {
    /// A principal that may do nothing but ask for admission.
    pub fn new(principal: Principal) -> Self {
        let (rights, owns) = Default::default();
        Self {
            principal,
            rights,
            owns,
            issued_at: None,
            has_foreign_clock: false,
            expires_at: None,
            claims: None,
            is_from_provider: false,
        }
    }

    /// Its holder, as rules see it.
    pub fn who(&self) -> Who<'_> {
        Who { principal: &self.principal, claims: self.claims.as_ref() }
    }

    /// Adds rooms to read.
    #[must_use]
    pub fn read(self, rooms: RoomPattern) -> Self {
        Self { rights: self.rights.read(rooms), ..self }
    }

    /// Adds rooms to read and write.
    #[must_use]
    pub fn write(self, rooms: RoomPattern) -> Self {
        Self { rights: self.rights.write(rooms), ..self }
    }

    /// Adds the cells under a prefix to read.
    #[must_use]
    pub fn read_keys(self, rooms: RoomPattern, prefix: impl Into<String>) -> Self {
        Self { rights: self.rights.read_keys(rooms, prefix), ..self }
    }

    /// Adds the cells under a prefix to read and write.
    #[must_use]
    pub fn write_keys(self, rooms: RoomPattern, prefix: impl Into<String>) -> Self {
        Self { rights: self.rights.write_keys(rooms, prefix), ..self }
    }

    /// Adds rooms to read, write and admit others to.
    #[must_use]
    pub fn own(mut self, rooms: RoomPattern) -> Self {
        self.owns.extend([rooms.clone()]);
        self.write(rooms)
    }

    /// Sets when it was issued, and when it ends.
    #[must_use]
    pub fn valid(self, from: SystemTime, until: SystemTime) -> Self {
        Self { issued_at: Some(from), expires_at: Some(until), ..self }
    }
}

/// Names a link to an [`Authority`](crate::Authority). It is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub(crate) u64);

impl LinkId {
    /// No link ever has it.
    pub(crate) const NONE: Self = Self(u64::MAX);
}

/// The other end of a link, as far as the hub knows it.
#[derive(Clone, Debug)]
pub(crate) enum Caller {
    /// It may do anything, and nothing can be revoked from it.
    Trusted(Principal),
    Bearer(Arc<Access>),
    /// The hub itself, which alone may use its own rooms.
    Hub,
}

impl Caller {
    pub(crate) fn principal(&self) -> &Principal {
        self.who().principal
    }

    pub(crate) fn who(&self) -> Who<'_> {
        static HUB: LazyLock<Principal> = LazyLock::new(|| Principal::new("$hub"));
        match self {
            Self::Trusted(principal) => Who { principal, claims: None },
            Self::Bearer(access) => access.who(),
            Self::Hub => Who { principal: &HUB, claims: None },
        }
    }

    pub(crate) fn owns(&self, rooms: &RoomPattern) -> bool {
        self.token_has(|access| access.owns.covers(rooms))
    }

    pub(crate) fn is_operator(&self) -> bool {
        self.token_has(|access| access.owns.iter().any(|owned| owned.prefix() == Some("")))
    }

    /// Whether its token allows something, without any admission.
    pub(crate) fn token_has(&self, check: impl FnOnce(&Access) -> bool) -> bool {
        match self {
            Self::Trusted(_) | Self::Hub => true,
            Self::Bearer(access) => check(access),
        }
    }
}
