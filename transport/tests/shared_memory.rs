//! Blobs between two real processes. The test runs itself again as the reader.

#![cfg(unix)]

use std::path::Path;
use std::{env, fs};

use bytes::Bytes;
use syncline_transport::framed::Framed;
use syncline_transport::shm::{BlobReader, BlobWriter};
use syncline_transport::{Dialer, FrameSink, FrameSource, Framing, Listener, Transport, Url};
use syncline_wire::plain::{ArenaError, BlobBackend, BlobRef, Delta, DeltaOp, Frame, Payload};
use syncline_wire::{Codec, Epoch, Handshake, NodeId, PeerId, Session, feature};

const MIB: usize = 1 << 20;
const FOLDER: &str = "SYNCLINE_ARENA_FOLDER";

fn socket(folder: &Path) -> Url {
    format!("unix://{}/socket", folder.display()).parse().unwrap()
}

fn hello(is_shared: bool) -> Handshake {
    let hello = Handshake::new(PeerId::new(1), "graph", Codec::Protobuf);
    if is_shared { hello.with_feature(feature::SHARED_BLOB) } else { hello }
}

async fn say(sink: &mut impl FrameSink, frame: Bytes) {
    sink.send(frame, Framing::Binary).await.and(sink.flush().await).unwrap();
}

/// Answers each payload with the sum of its bytes, or with the error.
async fn be_the_reader(folder: &Path) {
    let arena = open(&folder.join("arena"));
    for is_shared in [true, false] {
        let (mut sink, mut source) =
            Dialer::default().connect(&socket(folder)).await.unwrap().split();
        say(&mut sink, hello(is_shared).encode()).await;
        while let Ok(frame) = source.receive().await {
            let Ok(Frame::Delta(Delta { ops, .. })) = Codec::Protobuf.decode(frame) else {
                panic!()
            };
            let [DeltaOp::CellSet { payload, .. }] = &ops[..] else { panic!() };
            let sum =
                arena.read(payload, |bytes| bytes.iter().map(|byte| *byte as usize).sum::<usize>());
            say(&mut sink, format!("{sum:?}").into()).await;
        }
    }
}

#[allow(unsafe_code)]
fn open(path: &std::path::Path) -> BlobReader {
    // SAFETY: these tests release a blob only when its bytes are no longer looked at.
    unsafe { BlobReader::open(path) }.unwrap()
}

#[tokio::test]
async fn blobs_cross_between_processes_and_bad_descriptors_are_errors() {
    if let Some(folder) = env::var_os(FOLDER) {
        return be_the_reader(folder.as_ref()).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("arena");
    let mut writer = BlobWriter::create(&path, 2 * MIB + 80).unwrap();
    let listener = Listener::bind(&socket(folder.path())).await.unwrap();
    let mut reader = std::process::Command::new(env::current_exe().unwrap());
    let mut reader = reader.args(["blobs_cross", "-q"]).env(FOLDER, folder.path()).spawn().unwrap();
    for is_shared in [true, false] {
        let (mut sink, mut source) = Framed::new(listener.accept().await.unwrap(), MIB).split();
        let session = hello(true)
            .negotiate(&Handshake::decode(&source.receive().await.unwrap()).unwrap())
            .unwrap();
        let mut check = async |payload: &Payload, expected: Result<usize, ArenaError>| {
            let ops = vec![DeltaOp::CellSet { node: NodeId::new(1), payload: payload.clone() }];
            let frame = Frame::Delta(Delta { base_epoch: Epoch::ZERO, epoch: Epoch::new(1), ops });
            say(&mut sink, session.encode(&frame).unwrap()).await;
            assert_eq!(source.receive().await.unwrap(), format!("{expected:?}"));
        };
        writer.release(Epoch::new(9));
        let payloads = [1, 2, 3]
            .map(|byte| writer.payload(&session, Epoch::new(byte.into()), vec![byte; MIB].into()));
        for (payload, byte) in payloads.iter().zip(1..) {
            // The third finds the arena full of unreleased blobs.
            assert_eq!(matches!(payload, Payload::SharedBlob(_)), is_shared && byte < 3);
            check(payload, Ok(byte * MIB)).await;
        }
        let [first, second @ Payload::SharedBlob(blob), _] = &payloads else { continue };
        writer.release(Epoch::new(1));
        check(&writer.payload(&session, Epoch::new(4), vec![4; MIB].into()), Ok(4 * MIB)).await;
        check(first, Err(ArenaError::Stale)).await;
        check(
            &Payload::SharedBlob(BlobRef { len: u64::MAX, ..*blob }),
            Err(ArenaError::OutOfBounds),
        )
        .await;
        let file = fs::File::options().write(true).open(&path).unwrap();
        std::os::unix::fs::FileExt::write_all_at(&file, b"x", blob.offset + 999).unwrap();
        check(second, Err(ArenaError::Checksum)).await;
        file.set_len(0).unwrap();
        check(second, Err(ArenaError::OutOfBounds)).await;
    }
    assert!(reader.wait().unwrap().success());
}

#[test]
fn a_blob_that_is_overwritten_while_it_is_read_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let (path, session) = (
        folder.path().join("arena"),
        Session::preconfigured(Codec::Json, MIB).with_feature(feature::SHARED_BLOB),
    );
    let mut writer = BlobWriter::create(&path, 9000).unwrap();
    let payload = writer.payload(&session, Epoch::ZERO, vec![1; 8000].into());
    let read = open(&path).read(&payload, |_| {
        writer.release(Epoch::ZERO);
        writer.payload(&session, Epoch::ZERO, vec![2; 8000].into());
    });
    assert_eq!(read, Err(ArenaError::Stale));
}

#[test]
#[allow(unsafe_code)]
fn arrow_streams_are_aligned_and_resolve_only_as_arrow() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("arena");
    let session = Session::preconfigured(Codec::Json, 1 << 20).with_feature(feature::SHARED_BLOB);
    let mut writer = BlobWriter::create(&path, 1 << 16).unwrap().for_arrow();
    // SAFETY: nothing is released.
    let [plain, arrow] = [(); 2].map(|()| unsafe { BlobReader::open(&path) }.unwrap());
    let arrow = arrow.for_arrow();
    for length in [5001, 5003, 5000] {
        let payload = writer.payload(&session, Epoch::new(1), vec![7; length].into());
        assert_eq!(
            arrow.read(&payload, |bytes| (bytes.as_ptr().addr() % 8, bytes.len())),
            Ok((0, length))
        );
        assert_eq!(
            plain.read(&payload, <[u8]>::len),
            Err(ArenaError::WrongBackend(BlobBackend::Arrow))
        );
    }
}
