//! Sends what an export writes, so that one which breaks off never looks whole.

use std::{
    io,
    io::{Read, Seek, Write},
    time::Duration,
};

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, Version, header},
    response::Response,
};
use futures::{Stream, TryStreamExt, stream};
use lakeward_model::{Error, Exported, Result};
use tempfile::SpooledTempFile;
use tokio::{runtime::Handle, sync::mpsc};

use crate::api::crashed;

/// The response waits for this much. Until then a failure can still be its status, and the headers can describe the file.
const HELD_BYTES: usize = 16 << 20;
/// The rest of it waits in a temporary file.
const HELD_IN_MEMORY_BYTES: usize = 128 << 10;
/// A client that takes nothing for so long would keep others from their turn.
const LONGEST_STALL: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 64 << 10;
/// How far reading may run ahead of a slow client.
const CHUNKS_AHEAD: usize = 8;
const ROWS_HEADER: &str = "lakeward-rows";
const MARKED_CELLS_HEADER: &str = "lakeward-marked-cells";

/// An export that had ended when its response began, and its length.
type Whole = (Exported, u64);

/// The end is explicit, because a thread that panics closes the channel too.
enum Piece {
    Start(Option<Whole>),
    Chunk(Bytes),
    End,
    Failed(Error),
}

/// What `write` writes on a blocking thread. A failure after the response has begun breaks the connection.
pub async fn export_response(
    version: Version,
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<Exported> + Send + 'static,
) -> Result<Response> {
    // HTTP/1.0 has no chunks, so there a broken connection is how a whole body ends too.
    let most_held = if version < Version::HTTP_11 { u64::MAX } else { HELD_BYTES as u64 };
    let (whole, chunks) = stream_from(most_held, write).await?;
    let mut response = Response::new(Body::from_stream(chunks));
    if let Some((exported, length)) = whole {
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_LENGTH, length.into());
        headers.insert(ROWS_HEADER, exported.rows.into());
        headers.insert(MARKED_CELLS_HEADER, exported.marked_cells.into());
    }
    Ok(response)
}

/// What the headers of an [`export_response`] say of it, if they do.
pub fn exported_in(headers: &HeaderMap) -> Option<Exported> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse().ok();
    Some(Exported { rows: number(ROWS_HEADER)?, marked_cells: number(MARKED_CELLS_HEADER)? })
}

async fn stream_from(
    most_held: u64,
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<Exported> + Send + 'static,
) -> Result<(Option<Whole>, impl Stream<Item = Result<Bytes>>)> {
    let (sender, mut receiver) = mpsc::channel(CHUNKS_AHEAD);
    tokio::task::spawn_blocking(move || {
        let mut pipe = Pipe {
            sender,
            runtime: Handle::current(),
            held: Some(SpooledTempFile::new(HELD_IN_MEMORY_BYTES)),
            written: 0,
            most_held,
        };
        let outcome = write(&mut pipe);
        pipe.close(outcome)
    });
    let whole = match receiver.recv().await {
        Some(Piece::Start(whole)) => whole,
        Some(Piece::Failed(error)) => return Err(error),
        _ => return Err(crashed()),
    };
    let chunks = stream::try_unfold(receiver, |mut receiver| async move {
        match receiver.recv().await {
            Some(Piece::Chunk(chunk)) => Ok(Some((chunk, receiver))),
            Some(Piece::End) => Ok(None),
            Some(Piece::Failed(error)) => Err(error),
            Some(Piece::Start(_)) | None => Err(crashed()),
        }
    });
    Ok((whole, chunks.inspect_err(|error| tracing::warn!("An export broke off: {error}"))))
}

/// Writing fails once the client has left or stalled, which ends the export.
struct Pipe {
    sender: mpsc::Sender<Piece>,
    runtime: Handle,
    /// Absent once the response has begun.
    held: Option<SpooledTempFile>,
    written: u64,
    most_held: u64,
}

impl Pipe {
    fn send(&self, piece: Piece) -> io::Result<()> {
        self.runtime
            .block_on(self.sender.send_timeout(piece, LONGEST_STALL))
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Begins the response with what was held, unless it has begun.
    fn start(&mut self, whole: Option<Whole>) -> io::Result<()> {
        let Some(mut held) = self.held.take() else { return Ok(()) };
        held.rewind()?;
        self.send(Piece::Start(whole))?;
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            match held.read(&mut chunk)? {
                0 => return Ok(()),
                length => self.send(Piece::Chunk(Bytes::copy_from_slice(&chunk[..length])))?,
            }
        }
    }

    fn close(mut self, outcome: Result<Exported>) -> io::Result<()> {
        let sent = outcome.and_then(|exported| {
            let whole = Some((exported, self.written));
            self.start(whole).map_err(|cause| Error::failed(format!("Cannot send the export: {cause}.")))
        });
        self.send(sent.map_or_else(Piece::Failed, |()| Piece::End))
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(CHUNK_BYTES)];
        if self.sender.is_closed() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        self.written += bytes.len() as u64;
        if self.written > self.most_held {
            self.start(None)?;
        }
        match &mut self.held {
            Some(held) => held.write_all(bytes)?,
            None => self.send(Piece::Chunk(Bytes::copy_from_slice(bytes)))?,
        }
        Ok(bytes.len())
    }

    /// Sends nothing: a format's writer may flush its header before any row has been read.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures::StreamExt;

    use super::*;

    const HELD: u64 = CHUNK_BYTES as u64;
    const ONE_ROW: Exported = Exported { rows: 1, marked_cells: 0 };

    /// What is known at the start, and the sizes of the chunks, when `bytes` are written and the export then ends with `end`.
    async fn received(bytes: usize, end: fn() -> Result<Exported>) -> Result<(Option<Whole>, Vec<Result<usize>>)> {
        let write = move |out: &mut (dyn Write + Send)| {
            out.write_all(&vec![b'x'; bytes]).and_then(|()| out.flush()).unwrap();
            end()
        };
        let (whole, chunks) = stream_from(HELD, write).await?;
        Ok((whole, chunks.map(|chunk| chunk.map(|chunk| chunk.len())).collect().await))
    }

    fn damaged() -> Error {
        Error::failed("A file is damaged.")
    }

    #[tokio::test]
    async fn a_whole_export_ends_without_an_error_and_a_small_one_is_described() {
        assert_eq!(received(CHUNK_BYTES + 5, || Ok(ONE_ROW)).await, Ok((None, vec![Ok(CHUNK_BYTES), Ok(5)])));
        assert_eq!(received(5, || Ok(ONE_ROW)).await, Ok((Some((ONE_ROW, 5)), vec![Ok(5)])));
    }

    #[tokio::test]
    async fn an_early_failure_comes_before_the_response() {
        assert_eq!(received(100, || Err(damaged())).await, Err(damaged()));
    }

    #[tokio::test]
    async fn a_late_failure_or_a_panic_ends_the_stream_with_an_error() {
        let cut = |error| Ok((None, vec![Ok(CHUNK_BYTES), Ok(5), Err(error)]));
        assert_eq!(received(CHUNK_BYTES + 5, || Err(damaged())).await, cut(damaged()));
        let panics = || std::panic::resume_unwind(Box::new(()));
        assert_eq!(received(CHUNK_BYTES + 5, panics).await, cut(crashed()));
    }

    #[tokio::test]
    async fn writing_fails_when_the_client_leaves() {
        let (report, reported) = tokio::sync::oneshot::channel();
        let endless = move |out: &mut (dyn Write + Send)| {
            report.send(io::copy(&mut io::repeat(b'x'), out).unwrap_err().kind()).unwrap();
            Ok(ONE_ROW)
        };
        drop(stream_from(HELD, endless).await.unwrap());
        assert_eq!(reported.await, Ok(io::ErrorKind::BrokenPipe));
    }
}
