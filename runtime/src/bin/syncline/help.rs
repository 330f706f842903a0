//! The examples in `--help`, and shell completions.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use crate::Ending;
use crate::args::Cli;

/// Each stands under the command that it names first.
const EXAMPLES: &str = r#"serve --store ./hub
serve --listen 0.0.0.0:7420 --keys hub.keys --store postgres://syncline@db/syncline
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
splice notes body 0 0 Hello
splice notes body 0 5 Goodbye
add notes likes 1
add stock apples -3
call shop reserve '{"seat":12}'
get notes title
get notes title --revision
dump notes
sync --hub ws://127.0.0.1:7420
watch notes todos/
log notes --after 100
rooms team/ --follow
folder ~/notes --room notes
folder ~/notes --room notes --once
status --json
drafts notes
drafts notes --retry 7
archives notes
frame --from protobuf --to json < frame.bin
completions bash > ~/.local/share/bash-completion/completions/syncline
completions fish > ~/.config/fish/completions/syncline.fish"#;

/// The command line, with its examples.
pub fn command() -> clap::Command {
    Cli::command().mut_subcommands(|command| {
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
