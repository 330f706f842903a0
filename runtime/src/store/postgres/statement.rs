//! Statements go unnamed, since a pooler may hand each transaction to another server process. So
//! their parameters must bring their types.

use tokio_postgres::types::{ToSql, Type};

pub(super) type Parameters<'a> = &'a [&'a dyn Parameter];
pub(super) type Statement<'a> = (&'a str, Parameters<'a>);

pub(super) trait Parameter: Sync {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

macro_rules! parameters {
    ($($sql:ident: $($rust:ty),+;)*) => {
        $($(impl Parameter for $rust {
            fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
                (self, Type::$sql)
            }
        })+)*
    };
}

parameters! {
    INT4: i32;
    INT8: i64, Option<i64>;
    FLOAT8: f64;
    TEXT: &str, String;
    BYTEA: &[u8];
    BOOL_ARRAY: Vec<bool>;
    INT2_ARRAY: Vec<i16>;
    INT8_ARRAY: &[i64], Vec<i64>;
    TEXT_ARRAY: &[&str], Vec<&str>, Vec<String>;
    BYTEA_ARRAY: Vec<Vec<u8>>;
}

pub(super) fn typed(values: Parameters<'_>) -> Vec<(&(dyn ToSql + Sync), Type)> {
    values.iter().map(|value| value.typed()).collect()
}
