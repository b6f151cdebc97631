//! Plans, each of which is a list of Spark SQL calls for an operator to run.

mod call;
mod clean;
mod compact;
mod restore;

pub(crate) use clean::RETAINED_COMMITS;
use lakeward_model::{CommitList, Error, PlanDetail, Preview, ProcedureDetail, Request, Result};
use lakeward_table::{
    Annotations,
    linear::LinearTable,
    plan::{Draft, Fingerprint},
};

use crate::table::Hudi;

/// What one kind of plan works out. Without statements there is nothing to do.
struct Procedure {
    preview: Preview,
    statements: Vec<String>,
    commits: Vec<CommitList>,
}

impl Procedure {
    /// One that cannot be undone. Its summary is yet to be set.
    fn new(title: &str, reversibility: &str) -> Self {
        let preview = Preview {
            reversible: false,
            ..Preview::new(title, String::new(), reversibility, PlanDetail::of_files([]))
        };
        Self { preview, statements: Vec::new(), commits: Vec::new() }
    }
}

impl Hudi {
    /// The basis is the time of planning, from which an age is counted.
    pub(crate) fn draft(&self, request: &Request, annotations: &Annotations, basis: Option<i64>) -> Result<Draft> {
        let basis = basis.unwrap_or_else(|| self.source.context.clock.now_ms());
        let Procedure { mut preview, statements, commits } = match request {
            Request::Rollback(request) => self.plan_restore(request, annotations)?,
            Request::Expire(request) => self.plan_clean(request, annotations, basis)?,
            Request::Compact(request) => self.plan_compact(request)?,
            _ => {
                return Err(Error::refused(
                    "A Hudi restore cannot be undone: it deletes the later commits and their files.",
                ));
            }
        };
        let fingerprint = Fingerprint::of(statements.iter().chain([&self.info().metadata_file]));
        preview.nothing_to_do = statements.is_empty();
        preview.confirm_label = "Run in Spark".to_owned();
        preview.detail = PlanDetail::Procedure(ProcedureDetail { statements, commits });
        let refusal =
            Error::refused("Lakeward does not write Hudi tables. Run the plan's statements in Spark.").unchanged();
        Ok(Draft::new(basis, fingerprint, preview, |_, _| Err(refusal)))
    }

    /// The folder as Spark takes it. Without a scheme, a path would be one of its default file system.
    fn spark_path(&self) -> String {
        let folder = &self.source.folder;
        if folder.is_remote() { folder.to_string() } else { format!("file://{folder}") }
    }
}
