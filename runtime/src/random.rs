//! What nobody can guess.

use std::fmt::Debug;
use std::io;
use std::str::FromStr;

use crate::Error;

pub(crate) fn bytes<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::Random(io::Error::other(error.to_string())))?;
    Ok(bytes)
}

/// 128 bits, in hexadecimal.
pub(crate) fn name<T: FromStr<Err: Debug>>() -> Result<T, Error> {
    Ok(format!("{:032x}", u128::from_le_bytes(bytes()?)).parse().expect("any name may be so"))
}
