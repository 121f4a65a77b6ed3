//! Loaded models behind their routes.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;

use crate::error::Error;
use crate::limits::core_count;
use crate::listener;
use crate::router::Service;

/// How often [`Server::run`] looks at its flag.
const STOP_POLL: Duration = Duration::from_millis(20);
/// One thread answers several thousand requests a second, and the engine needs the other cores.
const CORES_FOR_A_THREAD: usize = 4;

/// Models that are loaded and warmed up, each with its queue. [`ServeOptions::load`](crate::ServeOptions::load) gives one.
///
/// Clones and routers share the models, which are freed when the last of them is dropped.
#[derive(Clone)]
pub struct Server(pub(crate) Arc<Service>);

impl Server {
    /// The names of the models, in the order in which they were given. Those that an index loaded for itself are left out.
    pub fn model_names(&self) -> impl Iterator<Item = &str> {
        self.0.exchange.catalog.listed().iter().map(|model| model.name.as_str())
    }

    /// The names of the models that an index loaded for itself, as the log and the metrics give them.
    pub fn index_model_names(&self) -> impl Iterator<Item = &str> {
        let catalog = &self.0.exchange.catalog;
        catalog.all()[catalog.listed().len()..].iter().map(|model| model.name.as_str())
    }

    /// Every route, to nest under a prefix of an axum application, or to merge into one that has none of its paths.
    ///
    /// The key and the limits on requests hold there too. The connections are the application's own, so it must limit
    /// the time that a client may stall. The router cannot tell whether it is on loopback, so it neither warns of a
    /// missing key nor stops DNS rebinding: set a key.
    pub fn router(&self) -> Router {
        self.0.router(false)
    }

    /// Answers on `listener` until `stop` is ready, and then finishes the requests in hand.
    ///
    /// It warns if the address is not a loopback one and there is no key.
    pub async fn serve(&self, listener: tokio::net::TcpListener, stop: impl Future<Output = ()>) {
        if let Ok(address) = listener.local_addr()
            && !address.ip().to_canonical().is_loopback()
            && !self.0.access.has_key()
        {
            log::warn!(
                "the server listens on {address} with no API key, so anyone who can reach that address can use it; \
                 set a key with --api-key (`api_key` in Rust)"
            );
        }
        listener::serve(listener, self.0.router(true), self.0.exchange.limits, stop).await;
    }

    /// [`Self::serve`] for a program that is not async. It starts a Tokio runtime, and stops once `stop` is set.
    pub fn run(&self, listener: std::net::TcpListener, stop: &AtomicBool) -> Result<(), Error> {
        let threads = core_count().div_ceil(CORES_FOR_A_THREAD);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build();
        runtime.map_err(Error::system("start its threads"))?.block_on(async {
            let listener = listener.set_nonblocking(true).and_then(|()| listener.try_into());
            let stopped = async {
                while !stop.load(Ordering::Relaxed) {
                    tokio::time::sleep(STOP_POLL).await;
                }
            };
            self.serve(listener.map_err(Error::system("listen"))?, stopped).await;
            Ok(())
        })
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("models", &Vec::from_iter(self.model_names()))
            .finish_non_exhaustive()
    }
}
