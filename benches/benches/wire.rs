//! Encoding and decoding a delta of 100 cell writes.

use std::hint::black_box;

use criterion::Criterion;
use syncline_benches::cell_writes;
use syncline_wire::Codec;
use syncline_wire::plain::Frame;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let frame = cell_writes();
    for codec in [Codec::Json, Codec::MessagePack, Codec::Protobuf] {
        let bytes = codec.encode(&frame);
        criterion.bench_function(&format!("wire/{codec}/encode"), |bencher| {
            bencher.iter(|| codec.encode(black_box(&frame)))
        });
        criterion.bench_function(&format!("wire/{codec}/decode"), |bencher| {
            bencher.iter(|| codec.decode::<Frame>(bytes.clone()).unwrap())
        });
    }
    criterion.final_summary();
}
