//! One thread's way of handing records to [`load`](super::load::load).

use super::arena::{Arena, Level};
use super::hands::Hands;
use super::load::Pool;
use crate::error::Result;
use crate::record::Record;
use crate::route::Layout;

pub struct Feed<'a> {
    pool: &'a Pool<'a>,
    hands: &'a mut Hands,
    layout: Layout,
    arena: Option<Arena>,
    task: u32,
    arenas_posted: u64,
}

/// A moment that a feed can go back to.
#[derive(Clone, Copy)]
pub struct Mark {
    arenas_posted: u64,
    level: Level,
}

impl<'a> Feed<'a> {
    pub(super) fn new(pool: &'a Pool<'a>, hands: &'a mut Hands) -> Self {
        Self { pool, hands, layout: pool.layout(), arena: None, task: 0, arenas_posted: 0 }
    }

    /// What follows comes after the records of lower tasks, whichever is written first.
    pub fn begin_task(&mut self, task: u32) -> Result<()> {
        self.flush()?;
        self.task = task;
        Ok(())
    }

    /// Fails once any thread has, or the work is cancelled.
    pub fn check(&self) -> Result<()> {
        self.pool.check()
    }

    #[inline(always)]
    pub fn push(&mut self, record: &Record<'_>) -> Result<()> {
        let place = self.layout.place(record.head.key);
        while !self.arena.as_mut().is_some_and(|arena| arena.push(place, record)) {
            self.change_arena()?;
        }
        Ok(())
    }

    #[cold]
    fn change_arena(&mut self) -> Result<()> {
        self.post();
        self.arena = Some(self.pool.take_arena(self.hands)?);
        Ok(())
    }

    fn post(&mut self) {
        if let Some(arena) = self.arena.take() {
            self.arenas_posted += u64::from(!arena.is_empty());
            self.pool.post(arena, self.task);
        }
    }

    /// Returns when all that was pushed is written.
    pub fn flush(&mut self) -> Result<()> {
        if self.arena.is_none() {
            return Ok(());
        }
        self.post();
        self.pool.finish_task(self.hands, self.task)
    }

    pub fn mark(&self) -> Mark {
        Mark {
            arenas_posted: self.arenas_posted,
            level: self.arena.as_ref().map(Arena::level).unwrap_or_default(),
        }
    }

    /// Drops what was pushed since `mark`. False if some of it may have been written already.
    pub fn take_back(&mut self, mark: Mark) -> bool {
        let all_here = mark.arenas_posted == self.arenas_posted;
        if let Some(arena) = &mut self.arena {
            arena.drop_to(if all_here { mark.level } else { Level::default() });
        }
        all_here
    }
}
