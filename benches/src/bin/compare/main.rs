//! Measures Syncline beside other libraries, and prints one row per case.

mod cases;
mod comparison;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use comparison::Comparison;

/// Compare Syncline with other libraries. An advantage above 1 means that Syncline is better.
#[derive(Parser)]
struct Options {
    /// Run only the cases whose name starts with this, such as `text/local/`
    #[arg(default_value = "", hide_default_value = true)]
    case_prefix: String,
    /// Print one JSON object per row instead of a table
    #[arg(long)]
    json: bool,
    /// The folder to search for editing traces (`.json` or `.json.gz`)
    #[arg(long, value_name = "DIR", default_value = "../shared/editing-traces")]
    traces: PathBuf,
}

fn main() -> Result<()> {
    syncline_benches::load::serve_if_asked()?;
    let mut comparison = Comparison::new(Options::parse());
    for family in cases::FAMILIES {
        family(&mut comparison)?;
    }
    comparison.finish()
}
