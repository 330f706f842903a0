//! The nodes' values. A number or a flag is in its node, and the others are in one column for each type. So none needs an allocation of its own.

use std::any::{Any, TypeId};

use foldhash::HashMap;

/// Every cast here has a type that is known when it is compiled, so only one arm is left of each match.
macro_rules! place {
    ($($variant:ident($plain:ty)),*) => {
        #[derive(Clone, Copy, Debug, Default)]
        pub(super) enum Place {
            /// For a plain value that is not there, or an effect.
            #[default]
            Empty,
            Row { column: u32, row: u32 },
            $($variant($plain)),*
        }

        impl Place {
            #[inline(always)]
            fn is_plain<T: 'static>() -> bool {
                $(TypeId::of::<T>() == TypeId::of::<$plain>())||*
            }

            #[inline(always)]
            fn of<T: 'static>(value: &Option<T>) -> Self {
                $(if let Some(Some(plain)) = (value as &dyn Any).downcast_ref::<Option<$plain>>() {
                    return Self::$variant(*plain);
                })*
                Self::Empty
            }

            #[inline(always)]
            fn plain<T: 'static>(&self) -> Option<&T> {
                match self {
                    $(Self::$variant(plain) => (plain as &dyn Any).downcast_ref(),)*
                    _ => None,
                }
            }

            #[inline(always)]
            fn plain_mut<T: 'static>(&mut self) -> Option<&mut T> {
                match self {
                    $(Self::$variant(plain) => (plain as &mut dyn Any).downcast_mut(),)*
                    _ => None,
                }
            }
        }
    };
}

place!(
    Unit(()),
    Bool(bool),
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    Usize(usize),
    F32(f32),
    F64(f64)
);

#[derive(Default)]
pub(super) struct Values {
    columns: Vec<Column>,
    by_type: HashMap<TypeId, u32>,
}

struct Column {
    /// A `Vec<Option<T>>`.
    rows: Box<dyn Any + Send>,
    free: Vec<u32>,
    clear: fn(&mut dyn Any, u32),
}

impl Values {
    #[inline]
    pub(super) fn insert<T: Send + 'static>(&mut self, value: Option<T>) -> Place {
        if Place::is_plain::<T>() {
            return Place::of(&value);
        }
        let column = *self.by_type.entry(TypeId::of::<T>()).or_insert_with(|| {
            let clear = |rows: &mut dyn Any, row| rows_of::<T>(rows)[row as usize] = None;
            let rows = Box::new(Vec::<Option<T>>::new());
            self.columns.push(Column { rows, free: Vec::new(), clear });
            self.columns.len() as u32 - 1
        });
        let Column { rows, free, .. } = &mut self.columns[column as usize];
        let rows = rows_of(&mut **rows);
        let row = free.pop().unwrap_or(rows.len() as u32);
        match rows.get_mut(row as usize) {
            Some(held) => *held = value,
            None => rows.push(value),
        }
        Place::Row { column, row }
    }

    /// `None` if it has no value, or one of another type.
    #[inline(always)]
    pub(super) fn get<'a, T: 'static>(&'a self, place: &'a Place) -> Option<&'a T> {
        match *place {
            _ if Place::is_plain::<T>() => place.plain(),
            Place::Row { column, row } => {
                self.columns[column as usize].rows.downcast_ref::<Vec<Option<T>>>()?[row as usize]
                    .as_ref()
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn get_mut<'a, T: 'static>(&'a mut self, place: &'a mut Place) -> Option<&'a mut T> {
        match *place {
            _ if Place::is_plain::<T>() => place.plain_mut(),
            Place::Row { column, row } => {
                self.columns[column as usize].rows.downcast_mut::<Vec<Option<T>>>()?[row as usize]
                    .as_mut()
            }
            _ => None,
        }
    }

    /// Fills a place that was made for this type.
    #[inline]
    pub(super) fn put<T: 'static>(&mut self, place: &mut Place, value: T) {
        match *place {
            Place::Row { column, row } => {
                rows_of(&mut *self.columns[column as usize].rows)[row as usize] = Some(value)
            }
            _ => *place = Place::of(&Some(value)),
        }
    }

    pub(super) fn clear(&mut self, place: &mut Place) {
        match *place {
            Place::Row { column, row } => {
                let Column { rows, clear, .. } = &mut self.columns[column as usize];
                clear(&mut **rows, row);
            }
            _ => *place = Place::Empty,
        }
    }

    pub(super) fn remove(&mut self, place: &mut Place) {
        self.clear(place);
        if let Place::Row { column, row } = std::mem::take(place) {
            self.columns[column as usize].free.push(row);
        }
    }
}

#[inline]
fn rows_of<T: 'static>(rows: &mut dyn Any) -> &mut Vec<Option<T>> {
    rows.downcast_mut().expect("a column is found by its type")
}
