//! State that must not be shared with a forked child: sockets, threads, and the locks around them.

use once_cell::race::OnceBox;

/// A value that each process makes for itself on first use.
///
/// It takes no lock, since one that another thread held at the fork would stay held in the child.
pub struct PerProcess<T>(OnceBox<Owned<T>>);

struct Owned<T> {
    process: u32,
    /// Always there, until it is dropped.
    value: Option<T>,
    /// That of a forked child, in the child's copy of the memory.
    next: PerProcess<T>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    /// Of threads that race, several may call `make`; one value is kept.
    pub fn get_or_make<E>(&self, make: impl Fn() -> Result<T, E>) -> Result<&T, E> {
        let process = std::process::id();
        let owned = self
            .0
            .get_or_try_init(|| Ok(Box::new(Owned { process, value: Some(make()?), next: Self::new() })))?;
        match &owned.value {
            Some(value) if owned.process == process => Ok(value),
            _ => owned.next.get_or_make(make),
        }
    }
}

impl<T> Drop for Owned<T> {
    /// A child that dropped its parent's value would hang up the parent's connections, or wait for
    /// threads that it does not have.
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.value.take());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn an_inherited_value_is_neither_used_nor_dropped() {
        let (parents, own) = (Arc::new("parent"), Arc::new("child"));
        let inherited =
            Owned { process: std::process::id() + 1, value: Some(parents.clone()), next: PerProcess::new() };
        let state = PerProcess(OnceBox::with_value(Box::new(inherited)));
        assert_eq!(state.get_or_make(|| Ok::<_, ()>(own.clone())), Ok(&own));
        assert_eq!(state.get_or_make(|| Err(())), Ok(&own));
        drop(state);
        assert_eq!((Arc::strong_count(&parents), Arc::strong_count(&own)), (2, 1));
    }
}
