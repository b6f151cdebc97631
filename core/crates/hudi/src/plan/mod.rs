//! Plans, each of which is a list of Spark SQL calls for an operator to run.

mod call;
mod clean;
mod compact;
mod restore;

pub(crate) use clean::RETAINED_COMMITS;
use lakeward_model::{CommitList, Error, Figure, PlanDetail, Preview, ProcedureDetail, Request, Result, Warning};
use lakeward_table::{
    Annotations,
    linear::LinearTable,
    plan::{Draft, Fingerprint},
};

use crate::table::Hudi;

/// What one kind of plan works out. Without statements there is nothing to do.
#[derive(Default)]
struct Procedure {
    title: String,
    summary: String,
    reversible: bool,
    reversibility: &'static str,
    statements: Vec<String>,
    commits: Vec<CommitList>,
    figures: Vec<Figure>,
    warnings: Vec<Warning>,
    checks: Vec<String>,
}

impl Hudi {
    /// The basis is the time of planning, from which an age is counted.
    pub(crate) fn draft(&self, request: &Request, annotations: &Annotations, basis: Option<i64>) -> Result<Draft> {
        let basis = basis.unwrap_or_else(|| self.source.context.clock.now_ms());
        let procedure = match request {
            Request::Rollback(request) => self.plan_restore(request, annotations)?,
            Request::Expire(request) => self.plan_clean(request, annotations, basis)?,
            Request::Compact(request) => self.plan_compact(request)?,
            _ => {
                return Err(Error::refused(
                    "A Hudi restore cannot be undone: it deletes the later commits and their files.",
                ));
            }
        };
        let Procedure { title, summary, reversible, reversibility, statements, commits, figures, warnings, checks } =
            procedure;
        let mut fingerprint = Fingerprint::default();
        statements.iter().chain([&self.info().metadata_file]).for_each(|part| fingerprint.add(part));
        let preview = Preview {
            title,
            summary,
            nothing_to_do: statements.is_empty(),
            reversible,
            reversibility: reversibility.to_owned(),
            confirm_label: "Run in Spark".to_owned(),
            figures,
            warnings,
            checks,
            detail: PlanDetail::Procedure(ProcedureDetail { statements, commits }),
        };
        let refusal =
            Error::refused("Lakeward does not write Hudi tables. Run the plan's statements in Spark.").unchanged();
        Ok(Draft { basis, fingerprint, preview, apply: Box::new(|_, _| Err(refusal)) })
    }

    /// The folder as Spark takes it. Without a scheme, a path would be one of its default file system.
    fn spark_path(&self) -> String {
        let folder = &self.source.folder;
        if folder.is_remote() { folder.to_string() } else { format!("file://{folder}") }
    }
}
