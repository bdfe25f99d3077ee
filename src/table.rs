//! Vectors that keep their memory from one function to the next.

use cranelift_codegen::entity::EntityRef;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

/// A larger vector is freed, so that a thread holds little between functions. Filling it costs far
/// more than allocating it.
const MOST_BYTES_KEPT: usize = 8 << 10;

/// Most types have few, which then need no memory apart from the thread's own.
pub type Spares<T> = RefCell<SmallVec<[Vec<T>; 2]>>;

/// A type of which each thread keeps spare vectors. [`elements!`] implements it.
pub trait Element: Sized + 'static {
    const SPARES: &'static LocalKey<Spares<Self>>;
}

macro_rules! elements {
    ($($ty:ty),+) => {$(
        impl $crate::table::Element for $ty {
            const SPARES: &'static std::thread::LocalKey<$crate::table::Spares<$ty>> = {
                thread_local! {
                    static SPARES: $crate::table::Spares<$ty> = Default::default();
                }
                &SPARES
            };
        }
    )+};
}
pub(crate) use elements;

elements!(bool, u8, u32, usize, f32, Option<u32>, (u32, u32));

/// A `Vec` that is one of the thread's spares, and becomes one again when it is dropped.
pub struct Table<T: Element>(Vec<T>);

impl<T: Element> Table<T> {
    pub fn new() -> Table<T> {
        let spare = T::SPARES.try_with(|spares| spares.borrow_mut().pop());
        Table(spare.ok().flatten().unwrap_or_default())
    }

    /// Takes no spare, since it is not meant to be filled.
    pub const fn placeholder() -> Table<T> {
        Table(Vec::new())
    }

    pub fn with_capacity(capacity: usize) -> Table<T> {
        if capacity * size_of::<T>() > MOST_BYTES_KEPT {
            return Table(Vec::with_capacity(capacity));
        }
        let mut table = Table::new();
        // Growing it would copy what it once held.
        if table.capacity() < capacity {
            table.0 = Vec::with_capacity(capacity);
        }
        table
    }

    pub fn filled(item: T, length: usize) -> Table<T>
    where
        T: Clone,
    {
        let mut table = Table::with_capacity(length);
        table.resize(length, item);
        table
    }
}

impl<T: Element> Drop for Table<T> {
    fn drop(&mut self) {
        if (1..=MOST_BYTES_KEPT).contains(&(self.capacity() * size_of::<T>())) {
            self.clear();
            // This fails only while the thread is ending.
            let _ =
                T::SPARES.try_with(|spares| spares.borrow_mut().push(std::mem::take(&mut self.0)));
        }
    }
}

impl<T: Element> Default for Table<T> {
    fn default() -> Table<T> {
        Table::new()
    }
}

impl<T: Element + Clone> Clone for Table<T> {
    fn clone(&self) -> Table<T> {
        self.iter().cloned().collect()
    }
}

impl<T: Element> FromIterator<T> for Table<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Table<T> {
        let items = items.into_iter();
        let mut table = Table::with_capacity(items.size_hint().0);
        table.extend(items);
        table
    }
}

impl<T: Element> Deref for Table<T> {
    type Target = Vec<T>;

    #[inline]
    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T: Element> DerefMut for Table<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

/// A set of blocks or other entities, with a byte for each.
pub struct Set<K>(Table<bool>, PhantomData<K>);

impl<K: EntityRef> Set<K> {
    pub fn with_capacity(capacity: usize) -> Set<K> {
        Set(Table::filled(false, capacity), PhantomData)
    }

    #[inline]
    pub fn contains(&self, key: K) -> bool {
        self.0.get(key.index()) == Some(&true)
    }

    /// Returns whether it is new.
    #[inline]
    pub fn insert(&mut self, key: K) -> bool {
        if key.index() >= self.0.len() {
            self.0.resize(key.index() + 1, false);
        }
        !std::mem::replace(&mut self.0[key.index()], true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone)]
    struct Byte(#[expect(dead_code)] u8);
    elements!(Byte);

    #[test]
    fn only_small_vectors_come_back_and_they_are_empty() {
        drop(Table::filled(Byte(1), MOST_BYTES_KEPT + 1));
        assert_eq!(Table::<Byte>::new().capacity(), 0);
        drop(Table::filled(Byte(1), MOST_BYTES_KEPT));
        let spare = Table::<Byte>::new();
        assert_eq!((spare.len(), spare.capacity()), (0, MOST_BYTES_KEPT));
    }
}
