//! The tokio drivers of plain links.

use syncline::plain::{self, CrdtPlane, Link, LinkError, Mirror, Publisher, Shared};
use syncline::transport::{Dialer, Listener, memory};
use syncline::wire::{Codec, Handshake, PeerId};

fn handshake(peer: u64) -> Handshake {
    Handshake::new(PeerId::new(peer), "graph", Codec::MessagePack)
}

async fn links() -> (Link, Link) {
    let ((left, right), handshakes) = (memory::pair(), [1, 2].map(handshake));
    tokio::try_join!(Link::open(left, &handshakes[0]), Link::open(right, &handshakes[1])).unwrap()
}

#[tokio::test]
async fn an_async_value_reaches_the_mirror_when_it_is_ready() {
    let ((tell, told), mut publisher) = (tokio::sync::watch::channel(0), Publisher::default());
    let answer = publisher.graph().async_computed(move |_| {
        let mut told = told.clone();
        Ok(async move { Ok(*told.wait_for(|it| *it > 0).await.unwrap()) })
    });
    publisher.publish("answer".parse().unwrap(), answer).unwrap();
    let (publisher, mirror, (left, right)) =
        (Shared::new(publisher), Shared::new(Mirror::new()), links().await);
    let copy = mirror.clone();
    tokio::spawn(async move { left.publish(&publisher).await });
    tokio::spawn(async move { right.mirror(&copy).await });
    assert!(mirror.wait_for(|mirror| Some(mirror.by_key("answer")?.bytes().is_none())).await);
    tell.send(42).unwrap();
    assert_eq!(
        mirror.wait_for(|mirror| Some(mirror.by_key("answer")?.bytes()?.to_vec())).await,
        b"42"
    );
}

#[tokio::test]
async fn following_another_graph_is_an_error() {
    let listener = Listener::bind(&"tcp://127.0.0.1:0".parse().unwrap()).await.unwrap();
    let (url, other) =
        (listener.url().clone(), Handshake::new(PeerId::new(2), "other", Codec::MessagePack));
    tokio::spawn(plain::publish(listener, handshake(1), Shared::new(Publisher::default())));
    assert!(matches!(
        plain::follow(Dialer::default(), url, other, Shared::new(Mirror::new())).await,
        LinkError::Handshake(_)
    ));
}

#[tokio::test]
async fn planes_converge_through_a_middle_one_while_both_ends_send_much() {
    let planes = [1, 2, 3].map(|peer| Shared::new(CrdtPlane::new(PeerId::new(peer))));
    let write = |end: usize, at: u64| {
        planes[end].update(|plane| {
            plane.set(format!("{end}/{at}").parse().unwrap(), vec![7; 10_000], at).unwrap()
        })
    };
    (0..300).for_each(|at| _ = [0, 2].map(|end| write(end, at)));
    for pair in planes.windows(2) {
        for (link, plane) in <[Link; 2]>::from(links().await).into_iter().zip(pair.to_vec()) {
            tokio::spawn(async move { link.exchange(&plane).await });
        }
    }
    for count in [600, 601] {
        for plane in &planes {
            plane.wait_for(|plane| (plane.since(&[]).ops.len() == count).then_some(())).await;
        }
        write(0, 300);
    }
}
