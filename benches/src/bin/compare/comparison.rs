//! What a family of cases needs: which cases are wanted, their inputs, and a place for rows.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use syncline_benches::{Row, Trace, TraceFile};

use crate::Options;

pub struct Comparison {
    options: Options,
    rows: usize,
}

impl Comparison {
    pub fn new(options: Options) -> Self {
        Self { options, rows: 0 }
    }

    pub fn traces(&self) -> &std::path::Path {
        &self.options.traces
    }

    pub fn wants(&self, case: &str) -> bool {
        case.starts_with(&self.options.case_prefix)
    }

    /// Reports a case for each wanted sequential trace, named `family` plus the trace's name.
    pub fn for_each_trace(
        &mut self,
        family: &str,
        measure: impl Fn(&str, Trace) -> Result<Row>,
    ) -> Result<()> {
        for (case, file) in self.trace_cases(family)? {
            if let Some(trace) = file.read_sequential()? {
                self.report(&measure(&case, trace)?)?;
            }
        }
        Ok(())
    }

    /// The wanted cases of a family, with their traces.
    pub fn trace_cases(&self, family: &str) -> Result<Vec<(String, TraceFile)>> {
        // Other families must run without a trace folder.
        if !self.wants(family) && !self.options.case_prefix.starts_with(family) {
            return Ok(Vec::new());
        }
        let files = TraceFile::find(&self.options.traces)
            .context("name a folder of editing traces with --traces")?;
        let cases = files.into_iter().map(|file| (format!("{family}{}", file.name), file));
        Ok(cases.filter(|(case, _)| self.wants(case)).collect())
    }

    /// Prints a row at once, since the next may take a while.
    pub fn report(&mut self, row: &Row) -> Result<()> {
        let mut out = io::stdout().lock();
        match (self.options.json, self.rows) {
            (true, _) => writeln!(out, "{}", serde_json::to_string(row)?)?,
            (false, 0) => writeln!(out, "{}\n{row}", Row::header())?,
            (false, _) => writeln!(out, "{row}")?,
        }
        self.rows += 1;
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let prefix = self.options.case_prefix;
        ensure!(self.rows > 0, "no case starts with {prefix:?}; check the prefix and --traces");
        Ok(())
    }
}
