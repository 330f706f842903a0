//! `syncline query`.

use crate::harness::World;

#[test]
fn a_query_prints_its_matches_across_rooms_and_then_their_changes() {
    let world = World::new();
    let hub = world.hub();
    let (a, b) = (world.replica("a").via(&hub), world.replica("b"));
    a.ok(&["put", "t/web", "i/1", r#"{"state":"open","n":1.10,"by":"ada"}"#]);
    a.ok(&["put", "t/web", "i/2", r#"{"state":"a=b","n":9}"#]);
    a.ok(&["put", "t/web", "u/ada", r#"{"team":"x"}"#]);
    a.ok(&["put", "t/api", "i/1", r#"{"state":"open","n":2}"#]);
    a.ok(&["put", "other", "i/1", r#"{"state":"open","n":3}"#]);
    let top = [
        "query",
        "t/*",
        "i/*",
        "--where",
        r#"state="open""#,
        "--order",
        "n",
        "--desc",
        "--limit",
        "1",
    ];
    let first = r#"{"room":"t/api","key":"i/1","value":{"state":"open","n":2}}"#;
    assert_eq!([b.via(&hub).ok(&top).trim(), b.ok(&top).trim()], [first; 2]);
    let groups = b.ok(&[
        "query",
        "t/*",
        "i/*",
        "--where",
        r#"state!="a=b""#,
        "--join",
        "by=u/*",
        "--group",
        "by.team",
        "--sum",
        "n",
    ]);
    assert!(
        groups.lines().eq([
            r#"{"value":null,"count":1,"sums":{"n":2}}"#,
            r#"{"value":"x","count":1,"sums":{"n":1.1}}"#
        ]),
        "{groups}"
    );
    b.run(&["query", "t/*", "i/*", "--where", "state=open"]).expect(2, "must be JSON");
    assert_eq!(b.ok(&["query", "t/api", "i/*", "--where", r#"state*="PEN op""#]).trim(), first);
    b.run(&["query", "t/*", "i/{id}"]).expect(2, "wildcards");
    assert!(
        b.ok(&["query", "t/*", "i/*", "--order=-n"]).starts_with(r#"{"room":"t/web","key":"i/2""#)
    );

    let mut follow = b.via(&hub).spawn(&[&top[..], &["--follow"]].concat());
    let mut lines = follow.lines();
    assert_eq!(lines.next().unwrap(), first);
    a.ok(&["put", "t/new", "i/1", r#"{"state":"open","n":5}"#]);
    assert_eq!(
        lines.next().unwrap(),
        r#"{"room":"t/new","key":"i/1","value":{"state":"open","n":5},"change":"insert","index":0}"#
    );
    assert_eq!(lines.next().unwrap(), first.replace("}}", r#"},"change":"remove","index":1}"#));
    follow.terminate().expect(0, "");
}
