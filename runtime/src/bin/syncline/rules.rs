//! `syncline rules`, and loading a module for `serve`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};
use syncline::{
    Access, CellChange, Edit, Epoch, Json, MutatorName, Principal, Reason, ReasonCode, Refusal,
    RoomName, Rules, Script, Trial, Tried,
};
use tracing::level_filters::LevelFilter;

use crate::args::json;
use crate::serve::limits::{above_zero, shown_time, size};
use crate::{Ending, complain, print_json, terminal};

#[derive(Args)]
#[command(next_help_heading = "Caps on rules")]
pub struct RuleCaps {
    /// The longest that a rule may run
    #[arg(long, value_name = "SECONDS", requires = "rules", default_value = shown_time(Script::TIME), value_parser = above_zero)]
    rule_timeout: Duration,
    /// The most memory for each running copy of the module
    #[arg(long, value_name = "BYTES", requires = "rules", default_value_t = Script::MEMORY_BYTES, value_parser = size::<usize>)]
    max_rule_memory_bytes: usize,
    /// The most stack, up to 1MiB
    #[arg(long, value_name = "BYTES", requires = "rules", default_value_t = Script::STACK_BYTES, value_parser = size::<usize>)]
    max_rule_stack_bytes: usize,
}

#[derive(Subcommand)]
pub enum RulesCommand {
    /// Try saves against a module, with no hub, and print a JSON line for each
    #[command(
        after_help = r#"A line is one for `apply`, or an object with "save" or "call". That may have its own "room", "subject" and
"claims", and may "expect" accepted, rejected, conflicted or deferred, and a "code". A rule that fails meets
an expectation only with the code "hook_failed". Each line sees the ones before it:
  {"op":"put","key":"price","value":3}
  {"save":{"op":"put","key":"price","value":-1},"expect":"rejected"}
  {"call":"order","args":"tea","subject":"ada","claims":{"org":"acme"},"room":"acme/shop"}

A line without claims may write any room; with them, `rights` decides. It exits 1 if an outcome is not
the expected one, and else 3 if a save that expects nothing is not accepted."#
    )]
    Test(TestOptions),
}

#[derive(Args)]
pub struct TestOptions {
    /// The module
    #[arg(value_name = "RULES")]
    rules: PathBuf,
    /// The saves, one a line; standard input by default
    file: Option<PathBuf>,
    /// Their room
    #[arg(long, default_value = "test")]
    room: RoomName,
    /// Their author
    #[arg(long, value_name = "NAME", default_value = "tester")]
    subject: String,
    /// Its token's claims, as an object
    #[arg(long, value_name = "JSON", value_parser = json)]
    claims: Option<Json>,
    #[command(flatten)]
    caps: RuleCaps,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    save: Option<Json>,
    call: Option<MutatorName>,
    args: Option<Json>,
    room: Option<RoomName>,
    subject: Option<String>,
    claims: Option<Json>,
    expect: Option<Outcome>,
    code: Option<ReasonCode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Accepted,
    Rejected,
    Conflicted,
    Deferred,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Details {
    Accepted {
        epoch: Epoch,
        #[serde(skip_serializing_if = "Option::is_none")]
        result: Option<Json>,
        changes: Vec<CellChange>,
    },
    Returned {
        code: ReasonCode,
        reason: String,
    },
    Deferred {
        reason: String,
    },
}

#[derive(Serialize)]
struct Report {
    line: usize,
    outcome: Outcome,
    #[serde(flatten)]
    details: Details,
}

impl RuleCaps {
    pub fn load(&self, file: &Path) -> anyhow::Result<Rules> {
        let script = Script::from_file(file)?.time(self.rule_timeout);
        script
            .memory_bytes(self.max_rule_memory_bytes)
            .stack_bytes(self.max_rule_stack_bytes)
            .load()
            .context("the rules do not load")
    }
}

pub fn run(RulesCommand::Test(options): RulesCommand) -> anyhow::Result<Ending> {
    terminal::start_log(LevelFilter::INFO);
    let rules = options.caps.load(&options.rules)?;
    let mut trial = Trial::new(rules.clone())?;
    let input: Box<dyn BufRead> = match &options.file {
        Some(file) => Box::new(BufReader::new(
            std::fs::File::open(file).with_context(|| format!("cannot read {}", file.display()))?,
        )),
        None => Box::new(io::stdin().lock()),
    };
    let (mut ending, mut tried, mut surprises) = (Ending::Done, 0, 0);
    for (text, line) in input.lines().zip(1..) {
        let place = || format!("line {line}");
        let Some(case) = Case::read(&text.with_context(place)?).with_context(place)? else {
            continue;
        };
        let (expected, expected_code) = (case.expect, case.code);
        tried += 1;
        let (outcome, details) =
            describe(case.run(&mut trial, &options, &rules).with_context(place)?)?;
        let code = if let Details::Returned { code, .. } = details { Some(code) } else { None };
        print_json(&Report { line, outcome, details })?;
        let surprise = match (expected, expected_code) {
            (Some(expected), _) if expected != outcome => {
                format!("is {outcome:?}, and was to be {expected:?}").to_lowercase()
            }
            (_, Some(_)) if code != expected_code => "has another code".into(),
            (Some(_), None) if code == Some(ReasonCode::HookFailed) => {
                "has made a rule fail".into()
            }
            (None, None) if outcome != Outcome::Accepted => {
                ending = Ending::HandedBack;
                continue;
            }
            _ => continue,
        };
        surprises += 1;
        complain(format!("line {line} {surprise}"));
    }
    ensure!(tried > 0, "there is no save to try");
    ensure!(surprises == 0, "{surprises} of the outcomes are not the expected ones");
    Ok(ending)
}

impl Case {
    fn read(text: &str) -> anyhow::Result<Option<Self>> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Ok(None);
        }
        let json: Json = text.parse()?;
        let is_bare =
            json.to::<BTreeMap<String, Json>>().map_or(true, |members| members.contains_key("op"));
        Ok(Some(if is_bare { Self { save: Some(json), ..Self::default() } } else { json.to()? }))
    }

    fn run(self, trial: &mut Trial, options: &TestOptions, rules: &Rules) -> anyhow::Result<Tried> {
        let (room, subject) = (
            self.room.as_ref().unwrap_or(&options.room),
            self.subject.as_ref().unwrap_or(&options.subject),
        );
        let (mut who, given) = (
            Access::new(Principal::new(&**subject)),
            self.claims.as_ref().or(options.claims.as_ref()),
        );
        let mut claims: BTreeMap<String, Json> =
            given.map(Json::to).transpose().context("claims are an object")?.unwrap_or_default();
        if let Some(named) = claims.get("sub").filter(|_| self.subject.is_none()) {
            who.principal = named.to()?;
        }
        claims.insert("sub".into(), Json::new(&who.principal)?);
        who.claims = Some(Json::new(&claims)?);
        who = match given.is_some() && rules.has_rights() {
            true => match rules.grant(who) {
                Ok(granted) => granted,
                Err(denial) => {
                    return Ok(Tried::Returned(Reason::new(
                        ReasonCode::Forbidden,
                        format!("the token is refused: {denial}"),
                    )));
                }
            },
            false => who.write("*".parse()?),
        };
        Ok(match (self.save, self.call, self.args) {
            (Some(save), None, None) if save.as_str().starts_with('[') => {
                trial.save(&who, room, save.to()?)?
            }
            (Some(save), None, None) => trial.save(&who, room, vec![save.to::<Edit>()?])?,
            (None, Some(mutator), args) => {
                trial.call(&who, room, mutator, args.unwrap_or_else(Json::null))?
            }
            _ => bail!("it needs either \"save\", or \"call\" and perhaps \"args\""),
        })
    }
}

fn describe(tried: Tried) -> anyhow::Result<(Outcome, Details)> {
    Ok(match tried {
        Tried::Accepted { epoch, result, changes, .. } => {
            (Outcome::Accepted, Details::Accepted { epoch, result, changes })
        }
        Tried::Returned(reason) => {
            let outcome = if reason.code.refusal() == Refusal::Conflicted {
                Outcome::Conflicted
            } else {
                Outcome::Rejected
            };
            (outcome, Details::Returned { code: reason.code, reason: reason.detail })
        }
        Tried::Deferred(reason) => (Outcome::Deferred, Details::Deferred { reason }),
        other => bail!("unknown outcome {other:?}"),
    })
}
