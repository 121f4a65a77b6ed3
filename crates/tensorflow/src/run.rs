//! One run of a session, as data that another thread can take.

use diptych_graph::{Array, TensorType};
use prost::Message;
use tensorflow::{Operation, Output, Result, Session, SessionRunArgs};

use crate::config::{CollectiveRunOptions, RunOptions};
use crate::tensor::{HostTensor, fetch};

#[derive(Default)]
pub(crate) struct Run {
    pub feeds: Vec<(Output, HostTensor)>,
    pub targets: Vec<Operation>,
    pub fetches: Vec<(Output, TensorType)>,
    /// Workers match their collective runs by counting them. Runs with a key are counted apart.
    pub sequence_key: Option<i64>,
}

impl Run {
    pub fn on(&self, session: &Session) -> Result<Vec<Array>> {
        let mut run = SessionRunArgs::new();
        if let Some(graph_key) = self.sequence_key {
            run.set_run_options(
                &RunOptions { collectives: CollectiveRunOptions { graph_key } }.encode_to_vec(),
            );
        }
        self.feeds.iter().for_each(|(placeholder, tensor)| tensor.feed(placeholder, &mut run));
        self.targets.iter().for_each(|target| run.add_target(target));
        let tokens = Vec::from_iter(
            self.fetches
                .iter()
                .map(|(result, _)| run.request_fetch(&result.operation, result.index)),
        );
        session.run(&mut run)?;
        tokens
            .into_iter()
            .zip(&self.fetches)
            .map(|(token, (_, expected))| fetch(&mut run, token, expected))
            .collect()
    }
}
