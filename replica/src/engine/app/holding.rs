//! Running the app's closures in a room, outside the lock.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread::{self, ThreadId};

use parking_lot::MutexGuard;
use syncline_wire::RoomName;
use web_time::SystemTime;

use crate::cell::{Lender, Workspace};
use crate::client::OpenSave;
use crate::engine::error::CallError;
use crate::engine::shared::Shared;
use crate::engine::state::{Access, Clearance, State};
use crate::{EditError, Replica, Room, Terms, Ticket, Transaction};

thread_local!(static THREAD: ThreadId = thread::current().id());

fn this_thread() -> ThreadId {
    THREAD.with(|thread| *thread)
}

/// Takes the lock once no other thread's closure is in the way, and says whether this thread's own is.
fn lock_for<'a>(
    shared: &'a Shared,
    name: &RoomName,
    access: Access,
) -> (MutexGuard<'a, State>, Clearance) {
    let mut state = shared.lock();
    if state.holds.is_idle() {
        return (state, Clearance::Go);
    }
    let thread = this_thread();
    let mut clearance = state.holds.clear(thread, name, access);
    if clearance == Clearance::Wait {
        state.holds.begin_waiting(thread, name, access);
        // This wait may close a circle that another thread must break.
        shared.unheld.notify_all();
        while clearance == Clearance::Wait {
            shared.unheld.wait(&mut state);
            clearance = state.holds.clear(thread, name, access);
        }
        state.holds.end_waiting(thread);
        shared.unheld.notify_all();
    }
    (state, clearance)
}

pub(super) fn lock_to_read<'a>(shared: &'a Shared, name: &RoomName) -> MutexGuard<'a, State> {
    lock_for(shared, name, Access::Read).0
}

/// The same without blocking, so that one slow edit cannot stop an executor's threads.
pub(super) fn poll_to_read<'a>(
    shared: &'a Shared,
    name: &RoomName,
    context: &Context<'_>,
) -> Poll<MutexGuard<'a, State>> {
    let mut state = shared.lock();
    if state.holds.clear(this_thread(), name, Access::Read) == Clearance::Go {
        return Poll::Ready(state);
    }
    state.holds.wake_on_change(context.waker());
    Poll::Pending
}

pub(super) fn lock_to_edit<'a>(
    shared: &'a Shared,
    name: &RoomName,
    wall: SystemTime,
) -> Result<MutexGuard<'a, State>, CallError> {
    let (mut state, clearance) = lock_for(shared, name, Access::Edit);
    if clearance != Clearance::Go && state.holds.is_held_by(this_thread(), name) {
        return Err(EditError::Nested(name.clone()).into());
    }
    if clearance != Clearance::Go || !state.holds.is_idle() && state.holds.is_doomed(this_thread())
    {
        return Err(EditError::Deadlock(name.clone()).into());
    }
    state.life.require_open()?;
    state.replica.set_wall_clock(wall);
    Ok(state)
}

/// Shows an open room to a closure. Nothing changes in it meanwhile.
pub(super) fn lend<T>(
    shared: &Shared,
    mut state: MutexGuard<'_, State>,
    name: &RoomName,
    read: impl FnOnce(&Room) -> T,
) -> Option<T> {
    struct Reading<'a>(&'a Shared, &'a RoomName, Option<Room>);

    impl Drop for Reading<'_> {
        fn drop(&mut self) {
            let _guard = PanicGuard::new(self.0);
            let mut state = self.0.lock();
            self.2 = None;
            state.holds.release(this_thread());
            state.replica.settle_reads(self.1);
            state.resume(self.1);
            self.0.unheld.notify_all();
        }
    }

    let lent = state.replica.room(name)?.lend();
    state.holds.take(this_thread(), name, Access::Read);
    drop(state);
    Reading(shared, name, Some(lent)).2.as_ref().map(read)
}

/// Runs a transaction between `begin` and `make`. Unless that succeeds its edits are taken back, in a panic too.
pub(super) fn edit<T>(
    (shared, name, wall): (&Shared, &RoomName, SystemTime),
    begin: impl FnOnce(&mut Replica) -> Result<OpenSave, EditError>,
    edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), EditError>,
    make: impl FnOnce(&mut State, &mut OpenSave) -> Result<T, EditError>,
) -> Result<T, CallError> {
    let mut editing = Editing::begin(shared, name, wall, begin)?;
    edit(&mut Transaction::lent(&Cells(shared, name), &mut editing.open.staging))?;
    editing.end(make)
}

/// A transaction that outlives a call, for a driver whose app is in another language. Dropping it abandons it.
pub struct OpenEdit {
    editing: Editing<Arc<Shared>>,
    is_kept: bool,
}

impl OpenEdit {
    pub(super) fn begin(
        (shared, name, wall): (Arc<Shared>, &RoomName, SystemTime),
        terms: Terms,
        is_kept: bool,
    ) -> Result<Self, CallError> {
        let begin = if is_kept { Replica::begin_draft } else { Replica::begin_save };
        let editing = Editing::begin(shared, name, wall, |replica| begin(replica, name, terms))?;
        Ok(Self { editing, is_kept })
    }

    /// Makes more of its edits.
    pub fn edit<T>(&mut self, edit: impl FnOnce(&mut Transaction<'_>) -> T) -> T {
        let Editing { shared, open: OpenSave { room, staging, .. }, .. } = &mut self.editing;
        edit(&mut Transaction::lent(&Cells(shared, room), staging))
    }

    /// Makes the save, or the draft.
    pub fn finish(mut self) -> Result<Ticket, CallError> {
        self.editing.end(|state, open| match self.is_kept {
            true => state.replica.make_draft(open).map(|draft| draft.id()),
            false => state.replica.make_save(open),
        })
    }
}

impl fmt::Debug for OpenEdit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("OpenEdit").finish_non_exhaustive()
    }
}

/// Stops the engine if its own code panics on the app's thread, since a room may then be left half changed.
struct PanicGuard<'a>(Option<&'a Shared>);

impl<'a> PanicGuard<'a> {
    fn new(shared: &'a Shared) -> Self {
        Self(Some(shared).filter(|_| !thread::panicking()))
    }
}

impl Drop for PanicGuard<'_> {
    fn drop(&mut self) {
        if let Some(shared) = self.0.filter(|_| thread::panicking()) {
            let mut state = shared.lock();
            state
                .life
                .panic
                .get_or_insert_with(|| "the end of an edit or a read has failed".into());
            state.begin_closing();
            shared.unheld.notify_all();
        }
    }
}

struct Editing<S: Deref<Target = Shared>> {
    shared: S,
    open: OpenSave,
    has_ended: bool,
}

impl<S: Deref<Target = Shared>> Editing<S> {
    fn begin(
        shared: S,
        name: &RoomName,
        wall: SystemTime,
        begin: impl FnOnce(&mut Replica) -> Result<OpenSave, EditError>,
    ) -> Result<Self, CallError> {
        let mut state = lock_to_edit(&shared, name, wall)?;
        let open = begin(&mut state.replica)?;
        state.holds.take(this_thread(), name, Access::Edit);
        drop(state);
        Ok(Self { shared, open, has_ended: false })
    }

    fn end<T>(
        &mut self,
        make: impl FnOnce(&mut State, &mut OpenSave) -> Result<T, EditError>,
    ) -> Result<T, CallError> {
        self.has_ended = true;
        let _guard = PanicGuard::new(&self.shared);
        let (state, open) = (&mut *self.shared.lock(), &mut self.open);
        let hold = state.holds.release(this_thread());
        let made = state.life.require_open().and_then(|()| match hold.is_doomed {
            true => Err(EditError::Deadlock(open.room.clone()).into()),
            false => Ok(make(state, open)?),
        });
        state.replica.end(open);
        state.replica.settle_reads(&open.room);
        if hold.was_seen {
            state.replica.wake_observers();
        }
        // A peer's link may have passed over the room, and no commit will wake it.
        if made.is_ok() {
            state.publish_edit()
        } else {
            state.publish()
        }
        state.resume(&open.room);
        self.shared.unheld.notify_all();
        made
    }
}

impl<S: Deref<Target = Shared>> Drop for Editing<S> {
    fn drop(&mut self) {
        if !self.has_ended {
            _ = self.end::<()>(|_, _| Err(EditError::Abandoned(String::new())));
        }
    }
}

/// A held room's cells, locked for one step of a transaction at a time.
struct Cells<'a>(&'a Shared, &'a RoomName);

impl Lender for Cells<'_> {
    fn lend(&self, step: &mut dyn FnMut(&mut dyn Workspace)) {
        let mut state = self.0.lock();
        step(
            &mut state
                .replica
                .rooms
                .get_mut(self.1)
                .expect("a held room is not released")
                .content
                .workspace(),
        );
    }
}
