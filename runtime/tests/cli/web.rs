//! HTTP by hand: a client for a hub's routes, and a server for it to call.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::Value;

static OPENAPI: LazyLock<Value> =
    LazyLock::new(|| include_str!("../../src/hub/api/openapi.json").parse().unwrap());

/// A request or a response.
#[derive(Debug)]
pub struct Message {
    pub first_line: String,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Message {
    fn read_head(input: &mut impl BufRead) -> Option<Self> {
        let mut lines = input.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first_line = lines.next()?;
        let headers = lines.filter_map(|line| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        });
        Some(Self { first_line, headers: headers.collect(), body: Vec::new() })
    }

    fn read(input: &mut impl BufRead) -> Option<Self> {
        let mut message = Self::read_head(input)?;
        message.body.resize(
            message.headers.get("content-length").map_or(0, |length| length.parse().unwrap()),
            0,
        );
        input.read_exact(&mut message.body).ok().map(|()| message)
    }

    pub fn status(&self) -> u16 {
        self.first_line.split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> Value {
        self.text().parse().unwrap()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status(), 200, "{}", self.text());
        self.json()
    }

    /// Gives the detail.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> String {
        assert_eq!(
            (self.status(), &self.json()["code"]),
            (status, &code.into()),
            "{}",
            self.text()
        );
        assert_eq!(self.headers["content-type"], "application/problem+json");
        self.json()["detail"].as_str().unwrap().into()
    }
}

#[derive(Clone)]
pub struct Http {
    address: String,
    headers: Vec<String>,
}

impl Http {
    pub fn to(url: &str) -> Self {
        Self { address: url.trim_start_matches("ws://").into(), headers: Vec::new() }
    }

    pub fn with(&self, header: impl Into<String>) -> Self {
        Self {
            headers: self.headers.iter().cloned().chain([header.into()]).collect(),
            ..self.clone()
        }
    }

    pub fn bearing(&self, token: &str) -> Self {
        self.with(format!("Authorization: Bearer {token}"))
    }

    /// In HTTP/1.0, so that no body comes in chunks.
    fn start(&self, request: &str, body: &[u8]) -> BufReader<TcpStream> {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let headers = String::from_iter(self.headers.iter().map(|header| format!("{header}\r\n")));
        let head = format!(
            "{request} HTTP/1.0\r\nHost: {}\r\nContent-Length: {}\r\n{headers}\r\n",
            self.address,
            body.len()
        );
        _ = socket.write_all(&[head.as_bytes(), body].concat());
        BufReader::new(socket)
    }

    /// `request` is a method and a target. Each answer is held against the OpenAPI document.
    pub fn send(&self, request: &str, body: impl AsRef<[u8]>) -> Message {
        let mut input = self.start(request, body.as_ref());
        let mut response = Message::read(&mut input).unwrap();
        if response.headers.get("content-type").is_some_and(|kind| kind == "application/x-ndjson") {
            input.read_to_end(&mut response.body).unwrap();
        }
        let (method, target) = request.split_once(' ').unwrap();
        let operation = &OPENAPI["paths"][target.split('?').next().unwrap()][method.to_lowercase()];
        let is_described = operation["responses"].get(response.status().to_string()).is_some();
        assert!(
            operation.is_null() || is_described || [401, 403, 503].contains(&response.status()),
            "{request}: {response:?}"
        );
        response
    }

    pub fn get(&self, target: &str) -> Message {
        self.send(&format!("GET {target}"), "")
    }

    pub fn post(&self, target: &str, body: impl ToString) -> Message {
        self.with("Content-Type: application/json")
            .send(&format!("POST {target}"), body.to_string())
    }

    /// The fields of each server-sent event, once the stream has begun.
    pub fn events(&self, target: &str) -> impl Iterator<Item = HashMap<String, String>> + use<> {
        let mut input = self.start(&format!("GET {target}"), b"");
        assert_eq!(
            Message::read_head(&mut input).unwrap().headers["content-type"],
            "text/event-stream"
        );
        std::iter::from_fn(move || {
            let Message { first_line, mut headers, .. } = Message::read_head(&mut input)?;
            headers.extend(
                first_line.split_once(": ").map(|(name, value)| (name.into(), value.into())),
            );
            Some(headers)
        })
        .filter(|fields| !fields.is_empty())
    }
}

/// It gives every request the answer that is set then.
pub struct Mock {
    pub url: String,
    answer: Arc<Mutex<(u16, String)>>,
    /// Each with the status that it has got.
    pub requests: Receiver<(Message, u16)>,
}

impl Mock {
    pub fn start(status: u16, body: impl ToString) -> Self {
        let (listener, (seen, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let answer = Arc::new(Mutex::new((status, body.to_string())));
        let mock = Self {
            url: format!("http://{}/hook", listener.local_addr().unwrap()),
            answer: Arc::clone(&answer),
            requests,
        };
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let Some(request) = Message::read(&mut BufReader::new(Read::by_ref(&mut socket)))
                else {
                    continue;
                };
                let (status, body) = answer.lock().unwrap().clone();
                if seen.send((request, status)).is_err() {
                    return;
                }
                _ = write!(
                    socket,
                    "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
                    body.len()
                );
            }
        });
        mock
    }

    pub fn answer(&self, status: u16, body: impl ToString) {
        *self.answer.lock().unwrap() = (status, body.to_string());
    }

    /// The next request that it has taken.
    pub fn taken(&self) -> Message {
        self.requests.iter().find(|(_, status)| *status == 200).unwrap().0
    }
}
