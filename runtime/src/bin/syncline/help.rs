//! How the command line meets its user: usage errors, the examples in `--help`, and shell completions.

use std::ffi::OsString;
use std::io::{self, Write};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Subcommand};
use clap_complete::Shell;

use crate::Ending;
use crate::args::{Cli, ClientCommand, Command};
use crate::serve::config;
use crate::terminal::escaped;

/// Each stands under the command that it names first.
const EXAMPLES: &str = r#"serve --store ./hub
serve --listen 0.0.0.0:7420 --keys hub.keys --store postgres://syncline@db/syncline
serve --rules rules.js --static ./app --jwks https://id.example.com/jwks.json --issuer https://id.example.com/ --audience sync
serve --config syncline.toml
rules test rules.js saves.jsonl
webhook-secret --store ./hub
lease acquire jobs/mailer --ttl 30
lease renew jobs/mailer --fence 1798500000000000
lease release jobs/mailer --fence 1798500000000000
backup --store ./hub ./backup
restore ./backup --store ./new-hub
restore --in-place --store postgres://syncline@db/syncline
migrate ./hub --store postgres://syncline@db/syncline
keygen hub.keys
hold --store ./hub --reason upgrading
hold --store ./hub --lift
put notes title '"Plan"'
put notes owner '{"name":"Ada"}' --if-absent
delete notes title
delete-prefix board cards/42/
move board todo/7 done/7
splice notes body 0 0 Hello
splice notes body 0 5 Goodbye
add notes likes 1
add stock apples -3
call shop reserve '{"seat":12}'
get notes title
get notes title --revision
get notes title --at 12
dump notes
dump notes --at 2026-01-31T09:30:00Z
history notes
history notes todos/ --author ada --since 2026-01-31 --limit 20
diff notes --from 12 --to launch
authors notes body
versions notes --name launch
versions notes
revert notes todos/ --to launch --message Undo
revert notes --key title --to 12
copy notes notes-at-launch --at launch
erase notes private/ --yes
delete-room notes --yes
export notes notes.jsonl --history
import notes-again notes.jsonl
sync --hub ws://127.0.0.1:7420
watch notes todos/
query 'team/*' 'issues/*' --where 'state="open"' --order priority --desc --limit 50
query board 'cards/*' --join 'owner=users/*' --group owner.team --sum points --follow
log notes --after 100
rooms team/ --follow
folder ~/notes --room notes
folder ~/notes --room notes --once
trash ~/notes --room notes
trash ~/notes --room notes --restore 1798500000000000
status --json
hand-over tablet
drafts notes
drafts notes --retry 7
archives notes
frame --from protobuf --to json < frame.bin
completions bash > ~/.local/share/bash-completion/completions/syncline
completions fish > ~/.config/fish/completions/syncline.fish"#;

/// Reads the process's arguments.
pub fn parse() -> Result<Cli, clap::Error> {
    let matches = command().try_get_matches_from(std::env::args_os().chain(configured()?))?;
    let is_given = |option| matches.value_source(option) == Some(ValueSource::CommandLine);
    // Ignoring these would leave a hub open that its operator takes for guarded.
    if matches.subcommand_name() == Some("serve")
        && ["token", "token_file", "ca"].into_iter().any(is_given)
    {
        let message = "--token, --token-file and --ca are for clients; a hub takes --keys, --tls-cert and --tls-key";
        return Err(command().error(ErrorKind::ArgumentConflict, message));
    }
    let mut cli = Cli::from_arg_matches(&matches)?;
    if let Command::Client(ClientCommand::Query(query)) = &cli.command {
        query.check().map_err(|error| command().error(ErrorKind::ValueValidation, error))?;
    }
    let options = &mut cli.client;
    options.token.take_if(|token| token.is_empty());
    // As with each option, the command line overrules the environment.
    match (
        options.token.is_some() && options.token_file.is_some(),
        is_given("token"),
        is_given("token_file"),
    ) {
        (false, ..) => {}
        (true, true, false) => options.token_file = None,
        (true, false, true) => options.token = None,
        _ => {
            return Err(command()
                .error(ErrorKind::ArgumentConflict, "give --token or --token-file, not both"));
        }
    }
    Ok(cli)
}

/// The arguments that the file of `serve --config` adds.
fn configured() -> Result<Vec<OsString>, clap::Error> {
    // What is missing may be in the file.
    let (command, found) = (command(), command().ignore_errors(true).try_get_matches()?);
    let Some((serve, found)) =
        command.find_subcommand("serve").zip(found.subcommand_matches("serve"))
    else {
        return Ok(Vec::new());
    };
    config::arguments(serve, found)
        .map_err(|error| serve.clone().error(ErrorKind::ValueValidation, format!("{error:#}")))
}

/// Prints a usage error or the help, and exits. Both quote arguments and variables, which must stay text.
pub fn exit(mut error: clap::Error) -> ! {
    // These are escaped by themselves, because in the whole an argument's line break looks like clap's.
    let plain = |text: &dyn ToString| escaped(&text.to_string()).into_owned();
    let quoted = Vec::from_iter(error.context().filter_map(|(kind, value)| match value {
        ContextValue::String(text) => Some((kind, ContextValue::String(plain(text)))),
        ContextValue::StyledStrs(tips) if kind == ContextKind::Suggested => {
            Some((kind, ContextValue::StyledStrs(tips.iter().map(|it| plain(it).into()).collect())))
        }
        _ => None,
    }));
    quoted.into_iter().for_each(|(kind, value)| _ = error.insert(kind, value));
    let text = error.render().to_string();
    let safe = Vec::from_iter(text.split('\n').map(escaped)).join("\n");
    _ = match error.use_stderr() {
        true => io::stderr().write_all(safe.as_bytes()),
        false if safe == text => error.print(),
        false => io::stdout().write_all(safe.as_bytes()),
    };
    std::process::exit(error.exit_code())
}

/// The command line, with its examples.
fn command() -> clap::Command {
    let cli = Cli::command();
    let client_options =
        Vec::from_iter(cli.get_arguments().filter(|it| it.is_global_set()).cloned());
    cli.mut_subcommands(|mut command| {
        if !ClientCommand::has_subcommand(command.get_name()) {
            // A command's own option stands in for the global one of that name.
            command = command.args(client_options.iter().map(|option| option.clone().hide(true)));
        }
        let own =
            EXAMPLES.lines().filter(|line| line.split(' ').next() == Some(command.get_name()));
        match String::from_iter(own.map(|line| format!("\n  syncline {line}"))) {
            lines if lines.is_empty() => command,
            lines => command.after_help(format!("Examples:{lines}")),
        }
    })
}

pub fn completions(shell: Shell) -> anyhow::Result<Ending> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "syncline", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Ending::Done)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_and_they_parse() {
        for command in command().get_subcommands() {
            assert!(command.get_after_help().is_some(), "{}", command.get_name());
        }
        for example in EXAMPLES.lines() {
            let words = example.split(' ').take_while(|word| !["<", ">"].contains(word));
            let parsed = command().try_get_matches_from(
                ["syncline"].into_iter().chain(words.map(|word| word.trim_matches('\''))),
            );
            assert!(parsed.is_ok(), "{example}: {parsed:?}");
        }
    }
}
