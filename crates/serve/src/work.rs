//! What a route makes of a request: rows for a model's queue, and a function from their outputs to the reply.

use std::sync::Arc;

use serde::Serialize;

use crate::model::Model;
use crate::readout::{Outputs, Row};
use crate::refusal::{Refusal, Result};

type Finish<T> = Box<dyn FnOnce(Vec<Outputs>) -> Result<T> + Send>;

pub(crate) struct Work<T> {
    pub model: Arc<Model>,
    pub rows: Vec<Row>,
    /// Takes the outputs of each row, in order.
    pub finish: Finish<T>,
    /// The numbers in the reply beyond the rows' outputs, such as padding.
    pub extra_values: usize,
}

impl<T: 'static> Work<T> {
    pub fn new(
        model: &Arc<Model>,
        rows: Vec<Row>,
        finish: impl FnOnce(Vec<Outputs>) -> Result<T> + Send + 'static,
    ) -> Self {
        Self { model: Arc::clone(model), rows, finish: Box::new(finish), extra_values: 0 }
    }

    /// A `reply` that needs no pass of the network. It is made once there is memory for about this many `values`.
    pub fn after_admission(
        model: &Arc<Model>,
        values: usize,
        reply: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Self {
        Self { extra_values: values, ..Self::new(model, Vec::new(), |_| reply()) }
    }

    /// Both results, of work for one model.
    pub fn and<U: 'static>(mut self, mut other: Work<U>) -> Work<(T, U)> {
        let (own_rows, extra_values) = (self.rows.len(), self.extra_values + other.extra_values);
        self.rows.append(&mut other.rows);
        let finish = move |mut outputs: Vec<Outputs>| {
            let others = outputs.split_off(own_rows);
            Ok(((self.finish)(outputs)?, (other.finish)(others)?))
        };
        Work { model: self.model, rows: self.rows, finish: Box::new(finish), extra_values }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U + Send + 'static) -> Work<U> {
        self.and_then(|result| Ok(change(result)))
    }

    pub fn and_then<U>(self, change: impl FnOnce(T) -> Result<U> + Send + 'static) -> Work<U> {
        let Self { model, rows, finish, extra_values } = self;
        let finish = Box::new(|outputs| change(finish(outputs)?));
        Work { model, rows, finish, extra_values }
    }

    pub fn token_count(&self) -> usize {
        self.rows.iter().map(Row::len).sum()
    }

    pub fn into_json(self) -> Work<Vec<u8>>
    where
        T: Serialize,
    {
        self.and_then(|reply| serde_json::to_vec(&reply).map_err(Refusal::failed))
    }
}
