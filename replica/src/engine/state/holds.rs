//! Which threads are running the app's closures in which rooms, and which wait for them.
//!
//! No lock is held while such a closure runs, so it may call the engine, and holds up only its own room.
//! A wait that could never end is found here, and one of the edits in it fails.

use std::task::Waker;
use std::thread::ThreadId;

use syncline_wire::RoomName;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::engine) enum Access {
    Read,
    Edit,
}

#[derive(Debug, PartialEq)]
pub(in crate::engine) enum Clearance {
    Go,
    Wait,
    /// The edit would wait for its own thread.
    Never,
}

#[derive(Debug)]
pub(in crate::engine) struct Claim {
    thread: ThreadId,
    room: RoomName,
    access: Access,
    /// For an edit: its closure has read another thread's unfinished edit, so it must fail.
    pub(in crate::engine) is_doomed: bool,
    /// For an edit: a view has been computed from it before its end.
    pub(in crate::engine) was_seen: bool,
}

#[derive(Debug, Default)]
pub(in crate::engine) struct Holds {
    held: Vec<Claim>,
    /// The threads that are blocked, in order.
    waiting: Vec<Claim>,
    /// The tasks that wait without blocking theirs.
    wakers: Vec<Waker>,
}

impl Claim {
    fn new(thread: ThreadId, room: &RoomName, access: Access) -> Self {
        Self { thread, room: room.clone(), access, is_doomed: false, was_seen: false }
    }
}

impl Holds {
    pub(in crate::engine) fn is_idle(&self) -> bool {
        self.held.is_empty() && self.waiting.is_empty()
    }

    pub(in crate::engine) fn edited_rooms(&self) -> impl Iterator<Item = &RoomName> {
        self.held.iter().filter(|hold| hold.access == Access::Edit).map(|hold| &hold.room)
    }

    /// The threads in the way. One may read its own edit.
    fn blockers(
        &self,
        thread: ThreadId,
        room: &RoomName,
        access: Access,
    ) -> impl Iterator<Item = ThreadId> {
        let blocks = move |hold: &&Claim| {
            access == Access::Edit || (hold.access == Access::Edit && hold.thread != thread)
        };
        self.held
            .iter()
            .filter(move |hold| hold.room == *room)
            .filter(blocks)
            .map(|hold| hold.thread)
    }

    fn leads_back(&self, thread: ThreadId, mut blockers: Vec<ThreadId>) -> bool {
        let mut unvisited: Vec<&Claim> = self.waiting.iter().collect();
        while let Some(blocker) = blockers.pop_if(|blocker| *blocker != thread) {
            for want in unvisited.extract_if(.., |want| want.thread == blocker) {
                blockers.extend(self.blockers(want.thread, &want.room, want.access));
            }
        }
        !blockers.is_empty()
    }

    pub(in crate::engine) fn clear(
        &mut self,
        thread: ThreadId,
        room: &RoomName,
        access: Access,
    ) -> Clearance {
        let blockers: Vec<_> = self.blockers(thread, room, access).collect();
        if blockers.is_empty() {
            // First come, first served. A thread that others may be waiting for goes ahead.
            let mut earlier = self.waiting.iter().take_while(|want| want.thread != thread);
            let yields = earlier.any(|want| want.room == *room)
                && self.held.iter().all(|hold| hold.thread != thread);
            return if yields { Clearance::Wait } else { Clearance::Go };
        }
        if !self.leads_back(thread, blockers) {
            return Clearance::Wait;
        }
        if access == Access::Edit {
            return Clearance::Never;
        }
        // A read cannot fail, so the edit around it does. If there is none, another thread in the circle has one.
        let own_edits = self
            .held
            .iter_mut()
            .filter(|hold| hold.thread == thread && hold.access == Access::Edit);
        own_edits.fold(Clearance::Wait, |_, edit| {
            edit.is_doomed = true;
            Clearance::Go
        })
    }

    pub(in crate::engine) fn is_held_by(&self, thread: ThreadId, room: &RoomName) -> bool {
        self.held.iter().any(|hold| hold.thread == thread && hold.room == *room)
    }

    /// Whether a thread has seen another's unfinished edit, and so must not save anything.
    pub(in crate::engine) fn is_doomed(&self, thread: ThreadId) -> bool {
        self.held.iter().any(|hold| hold.thread == thread && hold.is_doomed)
    }

    pub(in crate::engine) fn begin_waiting(
        &mut self,
        thread: ThreadId,
        room: &RoomName,
        access: Access,
    ) {
        self.waiting.push(Claim::new(thread, room, access));
    }

    pub(in crate::engine) fn end_waiting(&mut self, thread: ThreadId) {
        self.waiting.retain(|want| want.thread != thread);
        self.wakers.drain(..).for_each(Waker::wake);
    }

    pub(in crate::engine) fn wake_on_change(&mut self, waker: &Waker) {
        if !self.wakers.iter().any(|known| known.will_wake(waker)) {
            self.wakers.push(waker.clone());
        }
    }

    pub(in crate::engine) fn take(&mut self, thread: ThreadId, room: &RoomName, access: Access) {
        self.held
            .iter_mut()
            .filter(|hold| hold.room == *room)
            .for_each(|hold| hold.was_seen = true);
        self.held.push(Claim::new(thread, room, access));
    }

    /// Ends a thread's innermost hold.
    pub(in crate::engine) fn release(&mut self, thread: ThreadId) -> Claim {
        self.wakers.drain(..).for_each(Waker::wake);
        let index = self.held.iter().rposition(|hold| hold.thread == thread);
        self.held.remove(index.expect("a hold ends on the thread that took it"))
    }
}

#[cfg(test)]
mod tests {
    use super::Access::{Edit, Read};
    use super::Clearance::{Go, Never, Wait};
    use super::*;

    fn start() -> (Holds, [ThreadId; 3], [RoomName; 2]) {
        let threads = [(); 3].map(|()| std::thread::spawn(|| {}).thread().id());
        (Holds::default(), threads, ["x", "y"].map(|name| name.parse().unwrap()))
    }

    #[test]
    fn an_edit_stops_other_threads_in_its_room_alone() {
        let (mut holds, [a, b, _], [x, y]) = start();
        holds.take(a, &x, Edit);
        let tries = [
            (a, &x, Read),
            (a, &x, Edit),
            (a, &y, Edit),
            (b, &x, Read),
            (b, &x, Edit),
            (b, &y, Edit),
        ];
        assert_eq!(
            tries.map(|(thread, room, access)| holds.clear(thread, room, access)),
            [Go, Never, Go, Wait, Wait, Go]
        );
    }

    #[test]
    fn of_two_edits_that_read_each_other_the_later_fails() {
        let (mut holds, [a, b, _], [x, y]) = start();
        holds.take(a, &x, Edit);
        holds.take(b, &y, Edit);
        holds.begin_waiting(a, &y, Read);
        assert_eq!(holds.clear(b, &x, Read), Go);
        assert_eq!([a, b].map(|thread| holds.release(thread).is_doomed), [false, true]);
    }

    #[test]
    fn a_view_in_a_circle_waits_for_the_edit_to_fail() {
        let (mut holds, [a, b, _], [x, y]) = start();
        holds.take(a, &x, Read);
        holds.take(b, &y, Edit);
        holds.begin_waiting(b, &x, Edit);
        assert_eq!(holds.clear(a, &y, Read), Wait);
        holds.begin_waiting(a, &y, Read);
        assert_eq!(holds.clear(b, &x, Edit), Never);
    }

    #[test]
    fn a_busy_thread_does_not_overtake_one_that_waits() {
        let (mut holds, [a, b, c], [x, y]) = start();
        holds.begin_waiting(b, &x, Read);
        holds.take(c, &y, Edit);
        assert_eq!([a, b, c].map(|thread| holds.clear(thread, &x, Edit)), [Wait, Go, Go]);
    }
}
