//! The bytes that copies may take while they wait to be read.

use tokio::sync::watch;

/// A budget for files that are read in the order of their positions.
pub struct Room {
    capacity: u64,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    used: u64,
    /// The position of the file that the reader waits for.
    next: usize,
}

/// The room of one file, until this is dropped.
pub struct Claim<'a> {
    room: &'a Room,
    position: usize,
    bytes: u64,
}

impl Room {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, state: watch::Sender::default() }
    }

    /// Starts with no bytes.
    pub fn claim(&self, position: usize) -> Claim<'_> {
        Claim { room: self, position, bytes: 0 }
    }

    /// Notes that the reader is done with the files up to this one.
    pub fn pass(&self, position: usize) {
        self.state.send_modify(|state| state.next = position + 1);
    }
}

impl Claim<'_> {
    /// Waits until the file may have this size.
    ///
    /// The file that is read next never waits. The web tells a size only with the reply, so by then later files may
    /// have taken all the room.
    pub async fn grow_to(&mut self, bytes: u64) {
        let Some(more) = bytes.checked_sub(self.bytes).filter(|more| *more > 0) else { return };
        let Room { capacity, state } = self.room;
        let fits = |now: &State| now.used.saturating_add(more) <= *capacity || self.position <= now.next;
        // All claims grow on one thread, so none comes between the wait and the change.
        drop(state.subscribe().wait_for(fits).await);
        state.send_if_modified(|now| {
            now.used += more;
            false
        });
        self.bytes = bytes;
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.room.state.send_modify(|state| state.used -= self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_file_waits_for_room_unless_it_is_read_next() {
        let room = Room::new(100);
        let (mut first, mut second, mut third) = (room.claim(0), room.claim(1), room.claim(2));
        assert!(third.grow_to(90).now_or_never().is_some());
        assert!(second.grow_to(20).now_or_never().is_none());
        assert!(first.grow_to(500).now_or_never().is_some());
        drop(first);
        assert!(second.grow_to(20).now_or_never().is_none());
        room.pass(0);
        assert!(second.grow_to(20).now_or_never().is_some());
    }
}
