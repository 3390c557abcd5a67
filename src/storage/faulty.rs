//! A storage in memory that fails on demand, and that forgets in a power cut whatever was not synced.

mod disk;
mod handle;

use std::collections::BTreeMap;
use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use fastrand::Rng;

use self::disk::{Disk, FileChange};
use self::handle::Handle;
use super::{FileSystem, IfPresent, Listed, Lock, NewFile, ReadAt, Storage, aside};
use crate::parallel::lock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Local,
    /// An object store: no appending and no locks, and a file is durable as soon as it appears.
    Remote,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlannedFault {
    /// A call of any kind fails and does nothing.
    Refuse,
    /// A write fails half way.
    Tear,
    /// A change takes effect, and is reported to have failed.
    Deny,
    /// A change fails and so does every later call, as if the process had died there.
    Halt,
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Read,
    Write,
    OtherChange,
}

#[derive(Default)]
struct State {
    disk: Disk,
    /// The fault, and how many of the calls that it applies to pass before it.
    planned: Option<(PlannedFault, usize)>,
    struck: Option<PlannedFault>,
    /// Whether a fault is reported as a full disk.
    is_full: bool,
    /// The bytes that range reads have asked for.
    bytes_read: usize,
    /// Each lock is held for as long as its count is above one.
    locks: BTreeMap<String, Arc<()>>,
}

impl State {
    fn strikes(&mut self, call: Call) -> Option<PlannedFault> {
        if self.struck == Some(PlannedFault::Halt) {
            return self.struck;
        }
        let (fault, passes) = self.planned.as_mut().filter(|(fault, _)| match fault {
            PlannedFault::Refuse => true,
            PlannedFault::Tear => call == Call::Write,
            PlannedFault::Deny | PlannedFault::Halt => call != Call::Read,
        })?;
        if *passes > 0 {
            *passes -= 1;
            return None;
        }
        (self.struck, self.planned) = (Some(*fault), None);
        self.struck
    }

    fn error(&self) -> io::Error {
        io::Error::new(
            if self.is_full { ErrorKind::StorageFull } else { ErrorKind::Other },
            "a planned fault",
        )
    }

    fn is_locked(&self, name: &str) -> bool {
        self.locks.get(name).is_some_and(|holders| Arc::strong_count(holders) > 1)
    }

    fn hold(&mut self, name: &str) -> Lock {
        Box::new(self.locks.entry(name.into()).or_default().clone())
    }
}

#[derive(Clone)]
pub struct Faulty {
    pub kind: Backend,
    state: Arc<Mutex<State>>,
}

impl Faulty {
    pub fn new(kind: Backend) -> Self {
        Self { kind, state: Arc::default() }
    }

    /// The files as a new process would find them, apart from this storage and with no fault planned.
    pub fn fork(&self) -> Self {
        let state = State { disk: lock(&self.state).disk.clone(), ..State::default() };
        Self { kind: self.kind, state: Arc::new(Mutex::new(state)) }
    }

    /// A fork that has lost what was not synced, or with `luck`, a random part of that.
    pub fn after_power_cut(&self, luck: Option<Rng>) -> Self {
        let fork = self.fork();
        if self.kind == Backend::Local {
            lock(&fork.state).disk.cut_power(luck);
        }
        fork
    }

    /// Lets so many of the calls that `fault` applies to pass, and strikes the next.
    pub fn plan(&self, fault: PlannedFault, passes: usize) {
        lock(&self.state).planned = Some((fault, passes));
    }

    /// Makes the next change fail for lack of room, and every call after it too.
    pub fn fill_up_and_halt(&self) {
        self.plan(PlannedFault::Halt, 0);
        lock(&self.state).is_full = true;
    }

    pub fn has_struck(&self) -> bool {
        lock(&self.state).struck.is_some()
    }

    /// How many bytes range reads have asked for since the last call.
    pub fn take_bytes_read(&self) -> usize {
        std::mem::take(&mut lock(&self.state).bytes_read)
    }

    fn call<T>(&self, call: Call, work: impl FnOnce(&mut State) -> io::Result<T>) -> io::Result<T> {
        let state = &mut *lock(&self.state);
        match state.strikes(call) {
            None => return work(state),
            Some(PlannedFault::Deny) => drop(work(state)),
            Some(_) => {}
        }
        Err(state.error())
    }

    fn change(&self, work: impl FnOnce(&mut Disk)) -> io::Result<()> {
        self.call(Call::OtherChange, |state| {
            work(&mut state.disk);
            Ok(())
        })
    }

    fn bytes(&self, name: &str) -> io::Result<Arc<Vec<u8>>> {
        self.call(Call::Read, |state| state.disk.bytes(name))
    }
}

fn listed(disk: &Disk, name: &str) -> io::Result<Listed> {
    // Past any grace period but one that never ends.
    Ok(Listed { name: name.into(), size: disk.bytes(name)?.len() as u64, modified: SystemTime::UNIX_EPOCH })
}

impl Storage for Faulty {
    fn location(&self) -> String {
        "memory".into()
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Listed>> {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.call(Call::Read, |State { disk, .. }| {
            disk.names().filter(|name| name.starts_with(&start)).map(|name| listed(disk, name)).collect()
        })
    }

    fn stat(&self, name: &str) -> io::Result<Listed> {
        self.call(Call::Read, |state| listed(&state.disk, name))
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        Ok(self.bytes(name)?.to_vec())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadAt>> {
        if self.kind == Backend::Local {
            self.bytes(name)?;
        }
        Ok(Box::new(Handle::new(self, name)))
    }

    fn stream(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(Cursor::new(self.read(name)?)))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn NewFile>> {
        if self.kind == Backend::Local {
            self.change(|disk| disk.change(name, FileChange::Resize(0)))?;
        }
        Ok(Box::new(Handle::new(self, name)))
    }

    fn sync(&self, names: &[String]) -> io::Result<()> {
        if self.kind == Backend::Remote {
            return Ok(());
        }
        let synced =
            self.call(Call::OtherChange, |state| names.iter().try_for_each(|name| state.disk.sync(name)));
        let mut state = lock(&self.state);
        if synced.is_err() && state.struck != Some(PlannedFault::Halt) {
            names.iter().for_each(|name| state.disk.give_up_on(name));
        }
        drop(state);
        synced.and_then(|()| self.change(|disk| names.iter().for_each(|name| disk.sync_folders_of(name))))
    }

    fn publish(&self, name: &str, bytes: &[u8], if_present: IfPresent) -> io::Result<()> {
        let place = |put: &dyn Fn(&mut Disk)| {
            self.call(Call::OtherChange, |State { disk, .. }| match (if_present, disk.bytes(name)) {
                (IfPresent::Fail, Ok(_)) => Err(ErrorKind::AlreadyExists.into()),
                _ => {
                    put(disk);
                    Ok(())
                }
            })
        };
        if self.kind == Backend::Remote {
            return place(&|disk| disk.put(name, bytes));
        }
        let temporary = aside(name);
        self.change(|disk| disk.put(&temporary, bytes))
            .and_then(|()| place(&|disk| disk.rename(&temporary, name)))
            .inspect_err(|_| drop(self.delete(&temporary)))?;
        self.change(|disk| disk.sync_folders_of(name))
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.change(|disk| disk.delete(name))
    }

    fn file_system(&self) -> Option<&dyn FileSystem> {
        (self.kind == Backend::Local).then_some(self)
    }
}

impl FileSystem for Faulty {
    fn top_names(&self) -> io::Result<Option<Vec<String>>> {
        let top = |file: Listed| file.name.split('/').take(1).collect();
        let mut names: Vec<String> = self.list("")?.into_iter().map(top).collect();
        names.dedup();
        Ok(Some(names))
    }

    fn is_shared(&self, name: &str) -> io::Result<bool> {
        self.bytes(name).map(|_| false)
    }

    fn write_at(&self, name: &str, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let state = &mut *lock(&self.state);
        let fault = state.strikes(Call::Write);
        let written = match fault {
            None | Some(PlannedFault::Deny) => bytes,
            Some(PlannedFault::Tear) => &bytes[..bytes.len() / 2],
            Some(PlannedFault::Refuse | PlannedFault::Halt) => return Err(state.error()),
        };
        state.disk.change(name, FileChange::Write(offset as usize, written.to_vec()));
        fault.map_or(Ok(()), |_| Err(state.error()))
    }

    fn truncate(&self, name: &str, length: u64) -> io::Result<()> {
        self.change(|disk| disk.change(name, FileChange::Resize(length as usize)))
    }

    fn lock(&self, name: &str, _wait: bool) -> io::Result<Option<Lock>> {
        self.call(Call::OtherChange, |state| {
            state.disk.change(name, FileChange::Resize(0));
            Ok((!state.is_locked(name)).then(|| state.hold(name)))
        })
    }

    fn pin(&self, name: &str) -> io::Result<Lock> {
        self.call(Call::Read, |state| state.disk.bytes(name).map(|_| state.hold(name)))
    }

    fn delete_unpinned(&self, name: &str) -> io::Result<bool> {
        self.call(Call::OtherChange, |state| {
            let unpinned = !state.is_locked(name);
            if unpinned {
                state.disk.delete(name);
            }
            Ok(unpinned)
        })
    }
}
