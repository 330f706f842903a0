//! What a connection is for.

use syncline_replica::PlainTerms;
use syncline_wire::RoomName;
use syncline_wire::native::Token;

/// What a query asks for.
#[derive(Clone, Default)]
pub(super) struct Purpose {
    pub(super) role: Role,
    pub(super) token: Option<Token>,
}

#[derive(Clone, Default)]
pub(super) enum Role {
    #[default]
    Native,
    Plain(PlainTerms),
    /// It has no frames.
    Direct,
    /// A session has the name of the room whose writers may join it.
    Signaling(RoomName),
}

impl Purpose {
    /// Reads `plain=ROOM&codec=msgpack&handshake=false&token=…`. The room may be known already.
    pub(super) fn read(
        room: Option<&str>,
        query: Option<&str>,
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let options = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
        let named = options.into_iter().find(|(name, _)| name == "plain").map(|(_, room)| room);
        let room = room.or(named.as_deref()).map(str::parse).transpose()?;
        let mut purpose = Self {
            role: room.map(PlainTerms::new).map(Role::Plain).unwrap_or_default(),
            token: None,
        };
        for (name, value) in options {
            match (&*name, &mut purpose.role) {
                ("plain", _) => {}
                ("token", _) => purpose.token = Some(value.parse()?),
                ("codec", Role::Plain(terms)) => terms.codec = value.parse()?,
                ("handshake", Role::Plain(terms)) => {
                    terms.has_handshake = value.parse().map_err(|_| "handshake is true or false")?
                }
                // It is not named, since it may be a token that lacks its name.
                _ => {
                    return Err(
                        "unknown option; use token, and on a plain link codec or handshake".into(),
                    );
                }
            }
        }
        Ok(purpose)
    }
}
