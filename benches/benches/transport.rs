//! Each carrier's throughput and round trip, with both ends in this process, on two threads.

use std::hint::black_box;
use std::time::{Duration, Instant};

use bytes::Bytes;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use syncline_transport::ffi::{self, LazilyFfiBytes, LazilyFfiStatus};
use syncline_transport::framed::Framed;
use syncline_transport::shm::{BlobReader, BlobWriter};
use syncline_transport::tls::{ClientTls, ServerTls};
use syncline_transport::websocket::WebSocket;
use syncline_transport::{
    AnyTransport, Dialer, FrameSink, FrameSource, Framing, Listener, Transport, memory, webrtc,
};
use syncline_wire::plain::{Delta, DeltaOp, Frame, Payload};
use syncline_wire::{Codec, DEFAULT_MAX_FRAME_BYTES as LIMIT, Epoch, NodeId, Session, feature};
use tokio::runtime::Runtime;

const MIB: usize = 1 << 20;

async fn pair(carrier: &str) -> (AnyTransport, AnyTransport) {
    let folder = tempfile::tempdir().unwrap();
    let url = match carrier {
        "memory" => {
            let (left, right) = memory::pair();
            return (AnyTransport::new(left), AnyTransport::new(right));
        }
        "webrtc" => {
            let (offer, description) = webrtc::offer(&Default::default()).await.unwrap();
            let (mut right, description) =
                webrtc::answer(&Default::default(), &description).await.unwrap();
            let mut left = offer.answered(&description).unwrap();
            let (left, right) = tokio::try_join!(left.open(), right.open()).unwrap();
            return (AnyTransport::new(left), AnyTransport::new(right));
        }
        "unix" => format!("unix://{}/socket", folder.path().display()),
        scheme => format!("{scheme}://localhost:0"),
    };
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (chain, key, mut dialer) =
        (made.cert.pem(), made.signing_key.serialize_pem(), Dialer::default());
    dialer.tls = ClientTls::trusting_pem(chain.as_bytes()).unwrap();
    let listener = Listener::bind(&url.parse().unwrap()).await.unwrap();
    let accept = async {
        let mut socket = listener.accept().await?;
        if listener.url().is_secure() {
            socket = ServerTls::from_pem(chain.as_bytes(), key.as_bytes())
                .unwrap()
                .accept(socket)
                .await?;
        }
        Ok(match listener.url().is_websocket() {
            true => AnyTransport::new(WebSocket::accept(socket, LIMIT).await?),
            false => AnyTransport::new(Framed::new(socket, LIMIT)),
        })
    };
    tokio::try_join!(dialer.connect(listener.url()), accept).unwrap()
}

/// Times `frames` frames, of which the far end answers those that `answer` does.
fn run(
    runtime: &Runtime,
    carrier: &str,
    mut answer: impl FnMut(Bytes) -> Option<Bytes> + Send + 'static,
) -> impl FnMut(u64, &mut dyn FnMut(u64) -> (Bytes, bool)) -> Duration {
    let (near, far) = runtime.block_on(pair(carrier));
    let ((mut sink, mut source), (mut far_sink, mut far_source)) = (near.split(), far.split());
    runtime.spawn(async move {
        while let Ok(frame) = far_source.receive().await {
            if let Some(answer) = answer(frame) {
                far_sink.send(answer, Framing::Binary).await.and(far_sink.flush().await).unwrap();
            }
        }
    });
    move |frames, next| {
        runtime.block_on(async {
            let start = Instant::now();
            for left in (0..frames).rev() {
                let (frame, is_answered) = next(left);
                sink.send(frame, Framing::Binary).await.unwrap();
                if is_answered {
                    sink.flush().await.unwrap();
                    source.receive().await.unwrap();
                }
            }
            start.elapsed()
        })
    }
}

fn delta(payload: Payload) -> Frame {
    let ops = vec![DeltaOp::CellSet { node: NodeId::new(1), payload }];
    Frame::Delta(Delta { base_epoch: Epoch::ZERO, epoch: Epoch::new(1), ops })
}

fn carriers(criterion: &mut Criterion) {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    for carrier in ["memory", "unix", "tcp", "tcps", "ws", "wss", "webrtc"] {
        let mut group = criterion.benchmark_group(format!("transport/{carrier}"));
        let mut time = run(&runtime, carrier, |frame| (frame[0] == 1).then(|| frame.slice(..64)));
        let [small, large, last] = [(1, 64), (0, 16 << 10), (1, 16 << 10)]
            .map(|(byte, size)| Bytes::from(vec![byte; size]));
        group.bench_function("round_trip", |bencher| {
            bencher.iter_custom(|frames| time(frames, &mut |_| (small.clone(), true)))
        });
        group.throughput(Throughput::Bytes(large.len() as u64)).bench_function(
            "throughput",
            |bencher| {
                bencher.iter_custom(|frames| {
                    time(frames, &mut |left| {
                        (if left == 0 { &last } else { &large }.clone(), left == 0)
                    })
                })
            },
        );
    }

    // Each payload is made into a frame, sent, read in full by the far end, and acknowledged.
    let mut group = criterion.benchmark_group("transport/1MiB");
    group.throughput(Throughput::Bytes(MIB as u64));
    let (folder, bytes) = (tempfile::tempdir().unwrap(), Bytes::from(vec![7; MIB]));
    let mut writer = BlobWriter::create(folder.path().join("arena"), 8 * MIB).unwrap();
    for (codec, is_shared) in
        [Codec::Protobuf, Codec::Json].into_iter().flat_map(|codec| [(codec, false), (codec, true)])
    {
        // SAFETY: each epoch is released only after the reader has answered.
        #[allow(unsafe_code)]
        let reader = unsafe { BlobReader::open(folder.path().join("arena")) }.unwrap();
        let session = Session::preconfigured(codec, LIMIT).with_feature(if is_shared {
            feature::SHARED_BLOB
        } else {
            ""
        });
        let mut time = run(&runtime, "unix", move |frame| {
            let Ok(Frame::Delta(Delta { ops, .. })) = codec.decode(frame) else { panic!() };
            let [DeltaOp::CellSet { payload, .. }] = &ops[..] else { panic!() };
            assert_eq!(
                reader.read(payload, |bytes| bytes.iter().fold(0, |all, byte| all | byte)),
                Ok(7)
            );
            Some("ok".into())
        });
        let mut next = |_| {
            writer.release(Epoch::new(1));
            (
                session
                    .encode(&delta(writer.payload(&session, Epoch::new(1), bytes.clone())))
                    .unwrap(),
                true,
            )
        };
        let name = format!("{}/{codec}", if is_shared { "shared_memory" } else { "unix" });
        group.bench_function(name, |bencher| bencher.iter_custom(|frames| time(frames, &mut next)));
    }
}

/// The C ABI decodes and encodes each frame on its way in, and again on its way out.
#[allow(unsafe_code)]
fn c_abi(criterion: &mut Criterion) {
    let (mut group, channel) =
        (criterion.benchmark_group("transport/c_abi"), ffi::lazily_ffi_channel_new());
    for (name, payload_bytes) in [("round_trip", 1), ("throughput", 8 << 10)] {
        let frame = Codec::Json.encode(&delta(Payload::Inline(vec![7; payload_bytes].into())));
        group.throughput(Throughput::Bytes(frame.len() as u64)).bench_function(name, |bencher| {
            let mut pass = || {
                let mut out = LazilyFfiBytes { ptr: std::ptr::null_mut(), len: 0 };
                // SAFETY: the channel is never freed, and the bytes are freed once.
                unsafe {
                    ffi::lazily_ffi_channel_send_json(channel, frame.as_ptr(), frame.len());
                    assert_eq!(
                        ffi::lazily_ffi_channel_recv_json(channel, &raw mut out),
                        LazilyFfiStatus::Ok
                    );
                    ffi::lazily_ffi_bytes_free(black_box(out));
                }
            };
            bencher.iter(&mut pass)
        });
    }
}

criterion_group!(benches, carriers, c_abi);
criterion_main!(benches);
