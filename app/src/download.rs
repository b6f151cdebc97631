//! Downloads: evidence, a plan's files, and a table's rows, which are streamed so that a file which breaks off never looks whole.

use std::{io, mem};

use axum::{
    body::{Body, Bytes},
    http::header,
    response::{IntoResponse, Response},
};
use futures::{Stream, StreamExt, stream};
use lakeward_core::Lakeward;
use lakeward_model::{Actor, Error, EvidenceFormat, EvidenceQuery, ExportFormat, Permission, Result, TableId, text};
use tokio::sync::mpsc;

use crate::{
    api::crashed,
    pages::{plan::shown::ShownPlans, rows::rows_query},
    url::Fields,
};

/// The response starts with the first full chunk. Until then, a failure can still be a page.
const CHUNK_BYTES: usize = 64 << 10;
/// How far reading may run ahead of a slow client.
const CHUNKS_AHEAD: usize = 8;
const LONGEST_NAME: usize = 100;

/// Why an export did not start, among the extensions of the request that renders the error page.
#[derive(Clone)]
pub(crate) struct NotExported(pub(crate) Error);

pub(crate) struct Asked {
    pub(crate) lakeward: Lakeward,
    pub(crate) actor: Actor,
    pub(crate) table: Option<TableId>,
    pub(crate) fields: Fields,
    pub(crate) plans: ShownPlans,
}

/// The end is explicit, because a thread that panics closes the channel too.
enum Piece {
    Chunk(Bytes),
    End,
    Failed(Error),
}

pub(crate) async fn rows(Asked { lakeward, actor, table, fields, .. }: Asked) -> Result<Response> {
    let table = table.ok_or_else(|| Error::invalid("Name a table."))?;
    let format: ExportFormat = fields.required("format")?.parse()?;
    let (at, query) = (fields.text("at"), rows_query(&fields));
    let open = move || {
        let reader = lakeward.table(&actor, &table, at.as_deref())?;
        let summary = reader.summary();
        Ok::<_, Error>((reader, summary))
    };
    let (reader, summary) = tokio::task::spawn_blocking(open).await.map_err(|_| crashed())??;
    let body = stream_from(move |out| reader.export(&query, None, format, out).map(drop)).await?;
    let snapshot = summary.shown.map(|id| format!("-{id}")).unwrap_or_default();
    let disposition = attachment(&summary.table.name, &format!("{snapshot}.{}", format.ending()));
    let headers = [(header::CONTENT_TYPE, media_type(format)), (header::CONTENT_DISPOSITION, &disposition)];
    Ok((headers, Body::from_stream(body)).into_response())
}

pub(crate) async fn plan_files(Asked { actor, table, fields, plans, .. }: Asked) -> Result<Response> {
    if !actor.may_somewhere(Permission::Operator) {
        return Err(Permission::Operator.lacking("for this table"));
    }
    let plan =
        table.zip(fields.get("plan")).and_then(|(table, id)| plans.find(&actor, &table, id)).ok_or_else(|| {
            Error::not_found(
                "That plan's list of files is no longer at hand. Go back, reload the plan, and download its list.",
            )
        })?;
    let disposition = attachment(&plan.table.name, &format!("-{}-{}.csv", plan.request.kind().name(), plan.id));
    let csv = tokio::task::spawn_blocking(move || plan.preview.detail.files_as_csv()).await.map_err(|_| crashed())?;
    Ok(([(header::CONTENT_TYPE, media_type(ExportFormat::Csv)), (header::CONTENT_DISPOSITION, &disposition)], csv)
        .into_response())
}

pub(crate) async fn evidence(Asked { lakeward, actor, table, fields, .. }: Asked) -> Result<Response> {
    let format: EvidenceFormat = fields.required("format")?.parse()?;
    let now_ms = lakeward.now_ms();
    let query =
        EvidenceQuery { table, since_ms: fields.time("since", now_ms)?, until_ms: fields.time("until", now_ms)? };
    let (coverage, content) = tokio::task::spawn_blocking(move || lakeward.evidence(&actor, &query, format))
        .await
        .map_err(|_| crashed())??;
    let name = coverage.table.map_or_else(|| "lakeward".to_owned(), |table| table.name);
    let disposition =
        attachment(&name, &format!("-audit-{}.{}", text::format_time(now_ms, "%Y-%m-%d"), format.ending()));
    let media_type = match format {
        EvidenceFormat::Csv => media_type(ExportFormat::Csv),
        EvidenceFormat::Html => "text/html; charset=utf-8",
        EvidenceFormat::Json => "application/json",
    };
    Ok(([(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, &disposition)], content).into_response())
}

/// What `write` writes on a blocking thread. An error in the stream makes the server break the connection.
pub async fn stream_from(
    write: impl FnOnce(&mut (dyn io::Write + Send)) -> Result<()> + Send + 'static,
) -> Result<impl Stream<Item = Result<Bytes>>> {
    let (sender, receiver) = mpsc::channel(CHUNKS_AHEAD);
    tokio::task::spawn_blocking(move || {
        let mut pipe = Pipe { sender, held: Vec::new() };
        let outcome = write(&mut pipe);
        pipe.close(outcome)
    });
    let mut chunks = Box::pin(stream::try_unfold(receiver, |mut receiver| async move {
        match receiver.recv().await {
            Some(Piece::Chunk(chunk)) => Ok(Some((chunk, receiver))),
            Some(Piece::End) => Ok(None),
            Some(Piece::Failed(error)) => Err(error),
            None => Err(crashed()),
        }
    }));
    let first = chunks.next().await.transpose()?;
    Ok(stream::iter(first.map(Ok)).chain(chunks).inspect(|chunk| {
        if let Err(error) = chunk {
            tracing::warn!("An export broke off: {error}");
        }
    }))
}

/// Writing fails once the client has left, which ends the export.
struct Pipe {
    sender: mpsc::Sender<Piece>,
    held: Vec<u8>,
}

impl Pipe {
    fn send(&self, piece: Piece) -> io::Result<()> {
        self.sender.blocking_send(piece).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn send_held(&mut self) -> io::Result<()> {
        let chunk = mem::take(&mut self.held).into();
        self.send(Piece::Chunk(chunk))
    }

    fn close(mut self, outcome: Result<()>) -> io::Result<()> {
        match outcome {
            Ok(()) => self.send_held().and_then(|()| self.send(Piece::End)),
            Err(error) => self.send(Piece::Failed(error)),
        }
    }
}

impl io::Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(CHUNK_BYTES - self.held.len());
        self.held.extend_from_slice(&bytes[..taken]);
        if self.held.len() == CHUNK_BYTES || self.sender.is_closed() {
            self.send_held()?;
        }
        Ok(taken)
    }

    /// Sends nothing: a format's writer may flush its header before any row has been read.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn media_type(format: ExportFormat) -> &'static str {
    match format {
        ExportFormat::Csv => "text/csv; charset=utf-8",
        ExportFormat::Jsonl => "application/x-ndjson",
        ExportFormat::Parquet => "application/vnd.apache.parquet",
    }
}

/// A Content-Disposition whose file name has only the table's letters and digits, in ASCII and in full.
fn attachment(table: &str, suffix: &str) -> String {
    let name = |is_kept: fn(char) -> bool| {
        let letters = table.chars().take(LONGEST_NAME).map(|letter| if is_kept(letter) { letter } else { '_' });
        letters.chain(suffix.chars()).collect::<String>()
    };
    let ascii = name(|letter| letter.is_ascii_alphanumeric());
    let full: String = form_urlencoded::byte_serialize(name(char::is_alphanumeric).as_bytes()).collect();
    format!("attachment; filename=\"{ascii}\"; filename*=UTF-8''{full}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes of the chunks that arrive when `bytes` are written and the export then ends with `end`.
    async fn received(bytes: usize, end: fn() -> Result<()>) -> Result<Vec<Result<usize>>> {
        let write = move |out: &mut (dyn io::Write + Send)| {
            out.write_all(&vec![b'x'; bytes]).and_then(|()| out.flush()).unwrap();
            end()
        };
        Ok(stream_from(write).await?.map(|chunk| chunk.map(|chunk| chunk.len())).collect().await)
    }

    fn damaged() -> Error {
        Error::failed("A file is damaged.")
    }

    #[tokio::test]
    async fn a_whole_export_ends_without_an_error() {
        assert_eq!(received(CHUNK_BYTES + 5, || Ok(())).await, Ok(vec![Ok(CHUNK_BYTES), Ok(5)]));
        assert_eq!(received(0, || Ok(())).await, Ok(vec![Ok(0)]));
    }

    #[tokio::test]
    async fn an_early_failure_comes_before_the_response() {
        assert_eq!(received(100, || Err(damaged())).await, Err(damaged()));
    }

    #[tokio::test]
    async fn a_late_failure_or_a_panic_ends_the_stream_with_an_error() {
        assert_eq!(received(CHUNK_BYTES + 5, || Err(damaged())).await, Ok(vec![Ok(CHUNK_BYTES), Err(damaged())]));
        let panics = || std::panic::resume_unwind(Box::new(()));
        assert_eq!(received(CHUNK_BYTES, panics).await, Ok(vec![Ok(CHUNK_BYTES), Err(crashed())]));
    }

    #[tokio::test]
    async fn writing_fails_when_the_client_leaves() {
        let (report, reported) = tokio::sync::oneshot::channel();
        let endless = move |out: &mut (dyn io::Write + Send)| {
            report.send(io::copy(&mut io::repeat(b'x'), out).unwrap_err().kind()).unwrap();
            Ok(())
        };
        drop(stream_from(endless).await.unwrap());
        assert_eq!(reported.await, Ok(io::ErrorKind::BrokenPipe));
    }

    #[test]
    fn no_table_name_can_leave_the_file_name() {
        assert_eq!(
            attachment("../\"a;\r\n注", "-7.csv"),
            "attachment; filename=\"____a____-7.csv\"; filename*=UTF-8''____a___%E6%B3%A8-7.csv"
        );
    }
}
