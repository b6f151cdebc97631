//! Streams what a blocking call writes, so that a body which breaks off never looks whole.

use std::{io, mem};

use axum::body::Bytes;
use futures::{Stream, StreamExt, stream};
use lakeward_model::{Error, Result};
use tokio::sync::mpsc;

use crate::api::crashed;

/// The response starts with the first full chunk. Until then, a failure can still be a page.
const CHUNK_BYTES: usize = 64 << 10;
/// How far reading may run ahead of a slow client.
const CHUNKS_AHEAD: usize = 8;

/// The end is explicit, because a thread that panics closes the channel too.
enum Piece {
    Chunk(Bytes),
    End,
    Failed(Error),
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
}
