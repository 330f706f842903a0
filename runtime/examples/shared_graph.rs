//! Two processes share a reactive graph, and each is killed on the way.
//!
//! `cargo run --example shared_graph` starts both, as copies of itself.

use std::error::Error;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use syncline::plain::{self, Mirror, Publisher, Shared};
use syncline::transport::{Dialer, Listener};
use syncline::wire::{Codec, Handshake, PeerId};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn handshake(peer: u64) -> Handshake {
    Handshake::new(PeerId::new(peer), "till", Codec::MessagePack)
}

/// Publishes a price, a count and their total. Each line of its input is a new count.
async fn produce(address: &str, price: u32) -> Result<()> {
    let mut publisher = Publisher::default();
    let graph = publisher.graph();
    let (price, count) = (graph.source(price), graph.source(1));
    let total = graph.computed(move |graph| Ok(graph.get(price)? * graph.get(count)?));
    publisher.publish("price".parse()?, price)?;
    publisher.publish("count".parse()?, count)?;
    publisher.publish("total".parse()?, total)?;

    let (publisher, listener) = (Shared::new(publisher), Listener::bind(&address.parse()?).await?);
    println!("{}", listener.url());
    tokio::spawn(plain::publish(listener, handshake(1), publisher.clone()));
    for line in std::io::stdin().lines() {
        let value = line?.parse()?;
        publisher.update(|publisher| publisher.graph().set(count, value))?;
    }
    Ok(())
}

/// Prints the total, with what it depends on, whenever that changes.
async fn consume(address: &str) -> Result<()> {
    let mut mirror = Mirror::new();
    mirror.observe(
        |graph| {
            let total = graph.by_key("total")?;
            Some(format!(
                "total {} from {} cells",
                String::from_utf8_lossy(total.bytes()?),
                graph.dependencies(total.id).count()
            ))
        },
        |line| line.iter().for_each(|line| println!("{line}")),
    );
    Err(plain::follow(Dialer::default(), address.parse()?, handshake(2), Shared::new(mirror))
        .await
        .into())
}

/// It is killed when it is dropped.
struct Process(Child, Lines<BufReader<ChildStdout>>);

impl Process {
    fn start(arguments: &[&str]) -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or("it has no output")?);
        Ok(Self(child, output.lines()))
    }

    fn tell(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(self.0.stdin.as_mut().ok_or("it has no input")?, "{line}")?)
    }

    fn line(&mut self) -> Result<String> {
        Ok(self.1.next().ok_or("it has ended")??)
    }

    fn shows(&mut self, when: &str, total: u32) -> Result<()> {
        let line = self.line()?;
        println!("{when}: {line}");
        assert_eq!(line, format!("total {total} from 2 cells"));
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn direct() -> Result<()> {
    let mut producer = Process::start(&["produce", "tcp://127.0.0.1:0", "3"])?;
    let address = producer.line()?;
    let mut consumer = Process::start(&["consume", &address])?;
    consumer.shows("At first", 3)?;
    producer.tell("4")?;
    consumer.shows("After a write", 12)?;

    drop(producer);
    let mut producer = Process::start(&["produce", &address, "5"])?;
    consumer.shows("After the producer was killed, and started afresh", 5)?;

    drop(consumer);
    Process::start(&["consume", &address])?.shows("After the consumer was", 5)?;
    producer.line().map(drop)
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match *Vec::from_iter(arguments.iter().map(String::as_str)) {
        ["produce", address, price] => produce(address, price.parse()?).await,
        ["consume", address] => consume(address).await,
        _ => direct(),
    }
}
