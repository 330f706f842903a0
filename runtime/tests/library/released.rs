//! What the first release has promised of the types that now come from another crate, where `cargo-semver-checks` does not follow them.

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

use futures_util::Stream;
use syncline::{Admission, AdmissionList, Blob, Epoch, RoomChange, RoomName, Transfer, View};

use crate::harness::offline;

fn is_data<T: Clone + Debug + Eq + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}

fn is_view<T: Stream<Item = usize> + Debug + Send + Unpin>(_: &T) {}

#[tokio::test]
async fn the_types_that_have_moved_are_as_they_were_released() {
    is_data::<(AdmissionList, RoomChange, Transfer)>();
    let _: fn(Transfer) -> (RoomName, Blob, bool, u64) =
        |Transfer { room, blob, is_upload, done, .. }| (room, blob, is_upload, done);
    let _: [fn(RoomName) -> RoomChange; 3] =
        [RoomChange::Added, RoomChange::Removed, |_| RoomChange::Listed];
    let AdmissionList { admissions, closed, .. } = AdmissionList::default();
    assert_eq!((admissions, closed), (Vec::<Admission>::new(), None::<Epoch>));

    let folder = tempfile::tempdir().unwrap();
    let (_client, room) = offline(&folder, "ada").await;
    let mut count: View<usize> = room.derive(|cells| cells.keys("").count());
    is_view(&count);
    assert_eq!(count.next().await, Some(0));
    room.edit(|tx| tx.put("a", &1)).unwrap();
    assert_eq!(count.get(), 1);
}
