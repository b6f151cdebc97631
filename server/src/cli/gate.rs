//! The command that lets a pipeline go on only if a table or a branch is good.

use std::process::ExitCode;

use lakeward_model::{
    Argument, GateFailure, GateFailureKind, GateReport, Result,
    text::{counted, shell_word},
};

use super::{
    Invocation,
    args::Gate,
    health::spell,
    output::{Text, exit_status},
};
use crate::api::RunGate;

impl Invocation {
    pub(super) fn gate(&self, Gate { table, branch, assert_none }: Gate) -> Result<ExitCode> {
        let (backend, id) = self.attach(&table)?;
        let report = backend.call(RunGate { table: id.clone(), branch, assert_none })?;
        let mut commands = Vec::new();
        for failure in &report.failures {
            let mut own =
                Vec::from_iter(failure.fix.as_ref().map(|fix| spell(&backend, &table, &id, fix)).transpose()?);
            own.extend(self.next_command(&table.table, &report, failure));
            commands.push(own);
        }
        self.output.answer(&report, |text| describe(text, &report, &commands))?;
        Ok(exit_status(report.passed))
    }

    /// The command that accepts a flagged change, or shows an assertion's rows.
    fn next_command(&self, table: &str, report: &GateReport, failure: &GateFailure) -> Option<String> {
        let mut way = self.arguments.clone();
        way.extend(self.catalog.clone().map(|catalog| Argument::Named("catalog", catalog)));
        let state = self.state.as_ref().filter(|_| self.server.is_none());
        way.extend(state.map(|state| Argument::Named("state", state.display().to_string())));
        way.extend(self.server.as_ref().map(|server| Argument::Named("server", server.origin.clone())));
        let (table, way) = (shell_word(table), Argument::shell_words(way));
        if failure.kind == GateFailureKind::Assertion {
            let at = report.branch.as_ref().map(|branch| format!(" --at {}", shell_word(branch))).unwrap_or_default();
            return Some(format!("lakeward scan {table}{at} --where {}{way}", shell_word(&failure.detail)));
        }
        let key = failure.history_key.as_ref()?;
        Some(format!("lakeward acknowledge {table} {} --reason WHY{way}", shell_word(key)))
    }
}

fn describe(text: &mut Text, report: &GateReport, commands: &[Vec<String>]) {
    let mut subject = report.table.qualified();
    if let Some(branch) = &report.branch {
        subject = format!("{branch} of {subject}");
    }
    if let Some(snapshot) = report.snapshot {
        subject += &format!(", at {snapshot},");
    }
    if report.passed {
        let assertions = if report.assertions.is_empty() { "" } else { ", and no row fails an assertion" };
        text.line(format!("Passed: {subject} has no open flag{assertions}."));
    } else {
        text.line(format!("Failed: {subject} has {}.", counted(report.failures.len() as u64, "problem")));
    }
    for (failure, commands) in report.failures.iter().zip(commands) {
        let commands = commands.iter().map(|command| format!("  {command}"));
        text.paragraph(&failure.title, [failure.detail.clone(), failure.next_step.clone()].into_iter().chain(commands));
    }
    text.paragraph("Notes", &report.notes);
}
