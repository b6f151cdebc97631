//! The bridge from blocking code to the async storage and database clients.

use std::sync::LazyLock;

use tokio::{
    runtime::{Builder, Runtime},
    task::JoinHandle,
};

/// Separate from any server's runtime, so that a job outlives the requests around it.
#[expect(clippy::expect_used, reason = "nothing works in a process that cannot start a thread")]
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("lakeward-io")
        // The only requests that these threads send are the parts of uploads.
        .on_thread_start(|| crate::Lane::Bulk.inherit())
        .enable_all()
        .build()
        .expect("I/O runtime")
});

pub(crate) fn start() {
    LazyLock::force(&RUNTIME);
}

/// Runs `future` to its end on the calling thread, which must not be an async worker.
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

/// Lets `future` go on while the calling thread does something else.
pub(crate) fn spawn<F: Future<Output: Send> + Send + 'static>(future: F) -> JoinHandle<F::Output> {
    RUNTIME.spawn(future)
}
