//! The command line.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Args, CommandFactory, Parser, Subcommand};
use syncline::history::{Point, parse_point};
use syncline::transport::Url;
use syncline::wire::native::Condition;
use syncline::{BadMessage, Codec, IdempotencyKey, Json, Key, MutatorName, RoomName, Ticket};

use crate::admin::StoreOption;
use crate::admission::AdmissionArgs;
use crate::folder::{FolderArgs, TrashArgs};
use crate::history::HistoryCommand;
use crate::lease::LeaseCommand;
use crate::query::QueryArgs;
use crate::rules::RulesCommand;
use crate::serve::ServeOptions;
use crate::tokens::TokenOptions;

const AFTER_HELP: &str = "\
Examples:
  syncline serve &
  export SYNCLINE_HUB=ws://127.0.0.1:7420
  syncline put notes title '\"Plan\"'
  syncline splice notes body 0 0 Hello
  syncline --replica other dump notes

Exit status:
  0  done
  1  error
  2  usage
  3  the hub handed a save back; see `syncline drafts`
  4  the hub was not reached, or a read could not catch up; writes are queued, and reads show local data";

/// Edit shared state offline, and sync it through a hub.
#[derive(Parser)]
#[command(name = "syncline", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(flatten)]
    pub client: ClientOptions,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Client options")]
pub struct ClientOptions {
    /// The replica's folder
    #[arg(
        long,
        global = true,
        env = "SYNCLINE_REPLICA",
        value_name = "DIR",
        default_value = "./syncline-replica"
    )]
    pub replica: PathBuf,
    /// The hub, as ws://HOST:PORT, tcp://HOST:PORT or unix://PATH (with TLS: wss, tcps, unixs); without one, commands work offline. Repeat it, or use commas, to fail over among hubs that share a store
    #[arg(long, global = true, env = "SYNCLINE_HUB", value_name = "URL", hide_env_values = true, value_parser = HubParser, value_delimiter = ',')]
    pub hub: Vec<String>,
    /// The token to present to the hub; the variable keeps it out of the process list
    #[arg(long, global = true, env = "SYNCLINE_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// Read the token from this file, and again whenever a new one is needed
    #[arg(long, global = true, env = "SYNCLINE_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Trust the PEM certificates in this file for the hub's TLS, and not the system's
    #[arg(long, global = true, env = "SYNCLINE_CA", value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// Hold and sync only the cells of the command's room that start with this; repeat it for more
    #[arg(long, global = true, value_name = "PREFIX")]
    pub only: Vec<String>,
    /// Keep only about this much of the replica's cells in memory, such as 64MiB; by default a room is loaded whole
    #[arg(long, global = true, env = "SYNCLINE_REPLICA_CACHE", value_name = "BYTES", value_parser = crate::serve::limits::size::<usize>)]
    pub replica_cache: Option<usize>,
    /// How long to wait without progress, or for another process to release the replica
    #[arg(long, global = true, env = "SYNCLINE_TIMEOUT", value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub timeout: Duration,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a hub
    Serve(Box<ServeOptions>),
    /// Work on a hub's rules in JavaScript
    #[command(subcommand)]
    Rules(RulesCommand),
    /// Print the secret that a hub has made to sign its webhooks
    WebhookSecret(StoreOption),
    /// Copy a hub's folder, even while the hub runs
    Backup {
        #[command(flatten)]
        store: StoreOption,
        /// The folder for the copy; it must not hold a store yet
        #[arg(value_name = "DEST")]
        destination: PathBuf,
    },
    /// Make a hub's store from a backup; it admits nobody until `admission reopen`
    Restore {
        /// The backup's folder
        #[arg(required_unless_present = "in_place")]
        backup: Option<PathBuf>,
        #[command(flatten)]
        store: StoreOption,
        /// Only close a PostgreSQL store to admissions, after its own tools have restored it or it has failed over
        #[arg(long, conflicts_with = "backup")]
        in_place: bool,
    },
    /// Move a stopped hub's data from its folder to an empty PostgreSQL database
    Migrate {
        /// The hub's folder
        folder: PathBuf,
        /// The database, as postgres://USER@HOST/NAME
        #[arg(long, env = "SYNCLINE_STORE", value_name = "URL", hide_env_values = true)]
        store: String,
    },
    /// List what sync has deleted or overwritten in a folder, or restore it
    Trash(TrashArgs),
    /// Write a new file of keys, for `serve --keys` and `token`
    Keygen {
        /// The file, which must not exist yet
        file: PathBuf,
        /// Add a new signing key to an existing file; its tokens stay valid until you remove the old key
        #[arg(long)]
        rotate: bool,
    },
    /// Print a signed token
    Token(TokenOptions),
    /// Stop a hub deciding saves, until the hold is lifted; replicas keep their queues
    Hold {
        #[command(flatten)]
        store: StoreOption,
        /// What replicas are told
        #[arg(long, default_value = "the hub is holding all writes")]
        reason: String,
        /// Lift the hold instead
        #[arg(long, conflicts_with = "reason")]
        lift: bool,
    },
    #[command(flatten)]
    Client(ClientCommand),
    /// Convert one frame between codecs, from standard input to standard output
    Frame {
        /// json, msgpack or protobuf
        #[arg(long, value_name = "CODEC")]
        from: Codec,
        /// json, msgpack or protobuf
        #[arg(long, value_name = "CODEC")]
        to: Codec,
    },
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Save options")]
pub struct SaveOptions {
    #[command(flatten)]
    pub message: MessageOption,
    /// Do it once, however often and from whichever replica it is asked for with this key
    #[arg(long, value_name = "KEY")]
    pub idempotency_key: Option<IdempotencyKey>,
    /// Have it handed back if the hub gets to it any later
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub expires_in: Option<Duration>,
    /// Have it handed back if this lease has been released or taken over by then
    #[arg(long, value_name = "NAME", requires = "fence")]
    pub lease: Option<RoomName>,
    /// The lease's fence, as `lease acquire` printed it
    #[arg(long, value_name = "N", requires = "lease")]
    pub fence: Option<u64>,
    /// Keep it as a draft, neither shown nor sent, and print the draft's id
    #[arg(long, conflicts_with = "expires_in")]
    pub draft: bool,
}

#[derive(Debug, Args)]
pub struct MessageOption {
    /// What the room's history shows with the save, in up to about 1,000 bytes
    #[arg(long = "message", id = "message", value_name = "TEXT", allow_hyphen_values = true, value_parser = message)]
    pub text: Option<String>,
}

#[derive(Debug, Args)]
pub struct CellArgs {
    /// The room, such as team/notes
    pub room: RoomName,
    /// The cell, such as todos/42/title
    pub key: Key,
}

#[derive(Debug, Subcommand)]
pub enum ClientCommand {
    /// Set a value
    Put {
        #[command(flatten)]
        cell: CellArgs,
        /// Any JSON value; a string needs its double quotes
        #[arg(allow_hyphen_values = true, value_parser = json)]
        json: Json,
        /// Only if the hub has the cell at this revision
        #[arg(long, value_name = "N", conflicts_with = "if_absent")]
        if_revision: Option<u64>,
        /// Only if the hub has no such cell
        #[arg(long)]
        if_absent: bool,
        /// Only if the hub has such a cell
        #[arg(long, conflicts_with_all = ["if_absent", "if_revision"])]
        if_present: bool,
        #[command(flatten)]
        terms: SaveOptions,
    },
    /// Delete a cell
    Delete {
        #[command(flatten)]
        cell: CellArgs,
        #[command(flatten)]
        terms: SaveOptions,
    },
    /// Delete every cell whose key starts with a prefix, in one save
    DeletePrefix {
        /// The room
        room: RoomName,
        /// The start of the keys, such as todos/42/
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        prefix: String,
        #[command(flatten)]
        terms: SaveOptions,
    },
    /// Give a cell another key; edits that others have made meanwhile follow it
    Move {
        #[command(flatten)]
        cell: CellArgs,
        /// Its new key, which must be free
        to: Key,
        #[command(flatten)]
        terms: SaveOptions,
    },
    /// Edit a text, creating it if need be
    Splice {
        #[command(flatten)]
        cell: CellArgs,
        /// Where the edit starts, in Unicode scalars
        #[arg(allow_negative_numbers = true)]
        pos: usize,
        #[command(flatten)]
        replacement: Replacement,
        #[command(flatten)]
        terms: SaveOptions,
    },
    /// Add to a counter, creating it if need be
    Add {
        #[command(flatten)]
        cell: CellArgs,
        /// How much; it may be negative
        #[arg(value_name = "N", allow_negative_numbers = true)]
        amount: i64,
        #[command(flatten)]
        terms: SaveOptions,
    },
    /// Have the hub run one of its app's mutators, and print the result as JSON
    Call {
        /// The room
        room: RoomName,
        /// The mutator's name
        mutator: MutatorName,
        /// Its arguments, as one JSON value
        #[arg(allow_hyphen_values = true, value_parser = json, default_value = "null")]
        json: Json,
        #[command(flatten)]
        terms: SaveOptions,
    },
    /// Make one save for each line of JSON
    #[command(after_help = r#"A line is one edit, or an array of edits that form one atomic save:
  {"op":"put","key":"title","value":"Plan","if_absent":true}
  {"op":"splice","key":"body","pos":0,"delete":0,"text":"Hi"}
  [{"op":"add","key":"likes","amount":1},{"op":"delete","key":"old"}]"#)]
    Apply {
        /// The room
        room: RoomName,
        /// The lines; standard input by default
        file: Option<PathBuf>,
        #[command(flatten)]
        message: MessageOption,
    },
    /// Print a cell as JSON
    Get {
        #[command(flatten)]
        cell: CellArgs,
        /// Print its revision instead
        #[arg(long)]
        revision: bool,
        /// Print a sequence's items with their ids
        #[arg(long, conflicts_with = "revision")]
        ids: bool,
        /// As it was at an epoch, at a time such as 2026-01-31T09:30:00Z, or in a named version
        #[arg(long, value_name = "POINT", value_parser = parse_point, conflicts_with_all = ["revision", "ids"])]
        at: Option<Point>,
    },
    /// Print a room as one JSON object
    Dump {
        /// The room
        room: RoomName,
        /// As it was at an epoch, at a time such as 2026-01-31T09:30:00Z, or in a named version
        #[arg(long, value_name = "POINT", value_parser = parse_point)]
        at: Option<Point>,
    },
    #[command(flatten)]
    Past(HistoryCommand),
    /// Send the queue and catch up
    Sync {
        /// The rooms; all that the replica holds by default
        #[arg(value_name = "ROOM")]
        rooms: Vec<RoomName>,
    },
    /// Print a room's cells, then their changes, one JSON line each
    Watch {
        /// The room
        room: RoomName,
        /// Only keys that start with this
        prefix: Option<String>,
    },
    /// Print the part of a room's log that the hub still has, one JSON line for each save
    Log {
        /// The room
        room: RoomName,
        /// Only the saves after this epoch
        #[arg(long, value_name = "EPOCH", default_value = "0")]
        after: u64,
    },
    /// Print the hub's rooms that the token may read; without a hub, those that the replica holds
    Rooms {
        /// Only those whose names start with this
        #[arg(default_value = "", hide_default_value = true)]
        prefix: String,
        /// Then print each change, as `+ NAME` or `- NAME`
        #[arg(long)]
        follow: bool,
    },
    /// Print the cells that match a query, in order, one JSON object each
    Query(QueryArgs),
    /// Keep a folder in step with a room
    Folder(FolderArgs),
    /// Ask for access to rooms, invite others, or decide who gets it
    Admission(AdmissionArgs),
    /// Hold a name, so that one service works at a time
    #[command(subcommand)]
    Lease(LeaseCommand),
    /// Print where the replica stands, without connecting
    Status {
        /// As one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Give the replica, with its queue and drafts, to another subject, without connecting
    HandOver {
        /// The subject of the tokens that it will be used with
        subject: String,
    },
    /// Print, retry or discard drafts, without connecting
    Drafts {
        /// The room
        room: RoomName,
        /// Queue this draft again
        #[arg(long, value_name = "ID", conflicts_with = "discard")]
        retry: Option<Ticket>,
        /// Remove this draft for good
        #[arg(long, value_name = "ID")]
        discard: Option<Ticket>,
    },
    /// Print or discard the cells given up to follow a restored hub, without connecting
    Archives {
        /// The room
        room: RoomName,
        /// Remove this archive for good
        #[arg(long, value_name = "ID")]
        discard: Option<Ticket>,
    },
}

/// DELETE and TEXT are one argument, because only within one does clap take even `--help` as a value.
#[derive(Debug, Args)]
pub struct Replacement {
    /// How many scalars to remove, and what to put in their place
    #[arg(required = true, num_args = 2, action = clap::ArgAction::Set, value_names = ["DELETE", "TEXT"], allow_hyphen_values = true)]
    words: Vec<String>,
}

impl Replacement {
    /// Exits with a usage error if DELETE is not a count.
    pub fn parts(mut self) -> (usize, String) {
        let text = self.words.pop().unwrap_or_default();
        let delete = self.words.pop().unwrap_or_default();
        match delete.parse() {
            Ok(delete) => (delete, text),
            Err(error) => {
                let message = format!("invalid value {delete:?} for '<DELETE>': {error}");
                crate::help::exit(Cli::command().error(ErrorKind::ValueValidation, message))
            }
        }
    }
}

/// Unlike clap's own errors, its errors leave out the query, which may hold a token.
#[derive(Clone)]
struct HubParser;

impl TypedValueParser for HubParser {
    type Value = String;

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&Arg>,
        value: &OsStr,
    ) -> Result<String, clap::Error> {
        let address = value.to_string_lossy().trim().to_owned();
        match address.parse::<Url>() {
            // An empty address means no hub, so that `SYNCLINE_HUB=` turns it off.
            Err(error) if !address.is_empty() => {
                Err(command.clone().error(ErrorKind::ValueValidation, format!("--hub: {error}")))
            }
            _ => Ok(address),
        }
    }
}

pub fn json(text: &str) -> Result<Json, String> {
    text.parse()
        .map_err(|error| format!("{error}; it must be JSON, so write a string as '\"text\"'"))
}

fn message(text: &str) -> Result<String, BadMessage> {
    Condition::key_of_message(text).map(|_| text.to_owned())
}

/// A number of seconds, or a time with its units, such as `90m` or `1h 30m`.
pub fn seconds(text: &str) -> anyhow::Result<Duration> {
    match text.parse() {
        Ok(seconds) => Ok(Duration::try_from_secs_f64(seconds)?),
        Err(_) => humantime::parse_duration(text).map_err(|error| {
            anyhow::anyhow!("{error}; give seconds, or a time such as 30m, 1h or 7d")
        }),
    }
}

/// Refuses a prefix of keys that is written as a pattern of rooms is.
pub fn check_prefix(prefix: &str) -> Result<(), String> {
    let hint = "a prefix of keys is taken to the letter, so it needs no `*` at its end";
    if prefix.ends_with('*') { Err(format!("{prefix:?}: {hint}")) } else { Ok(()) }
}
