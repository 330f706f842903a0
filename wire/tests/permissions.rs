//! Grants, and taking them back.

use syncline_wire::PeerId;
use syncline_wire::plain::{Access, Permissions, Subject};

#[test]
fn revoking_takes_back_only_what_it_names() {
    let ([one, other], mut permissions) = ([1, 2].map(PeerId::new), Permissions::default());
    let grants = [one, other].map(|peer| [(peer, Access::Read), (peer, Access::Write)]).concat();
    for &(peer, access) in &grants {
        permissions.allow(peer, access, Subject::Graph);
    }
    let held = |permissions: &Permissions| {
        let check = |&(peer, access): &_| permissions.check(peer, access, Subject::Graph).is_ok();
        Vec::from_iter(grants.iter().map(check))
    };
    permissions.revoke(one, Access::Write, Subject::Graph);
    assert_eq!(held(&permissions), [true, false, true, true]);
    permissions.revoke_all(other);
    assert_eq!(held(&permissions), [true, false, false, false]);
}
