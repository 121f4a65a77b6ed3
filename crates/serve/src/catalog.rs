//! The served models, and how a request's names choose among them. A name is only ever compared: it loads nothing.

use std::sync::Arc;

use crate::model::{Head, Model};
use crate::refusal::{Cause, Refusal, Result, quoted};

const ADD_A_MODEL: &str = "use /search or /ask, or start the server with --model too";

pub(crate) struct Catalog {
    /// Those that the user gave, and then those that an index loaded for itself.
    models: Vec<Arc<Model>>,
    listed: usize,
}

/// The models and heads that a request may go to.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub models: &'a [Arc<Model>],
    /// The head that the request named.
    pub head: Option<&'a Head>,
    /// Whether the request named the model.
    pub is_named: bool,
}

impl Catalog {
    /// Requests can go to the first `listed` of `models`. The others work for the index alone.
    pub fn new(models: Vec<Arc<Model>>, listed: usize) -> Self {
        Self { models, listed }
    }

    pub fn listed(&self) -> &[Arc<Model>] {
        &self.models[..self.listed]
    }

    pub fn all(&self) -> &[Arc<Model>] {
        &self.models
    }

    /// The scope of a path's names.
    pub fn scope(&self, model: Option<&str>, head: Option<&str>) -> Result<Scope<'_>> {
        let all = Scope { models: self.listed(), head: None, is_named: false };
        let Some(name) = model else { return Ok(all) };
        let index =
            all.models.iter().position(|it| it.name == name || it.alias.as_deref() == Some(name));
        all.narrowed(index.ok_or_else(|| all.unknown_model(name))?, head)
    }
}

impl<'a> Scope<'a> {
    /// The scope of a request that named this `model`.
    pub fn of(model: &'a Arc<Model>) -> Self {
        Self { models: std::slice::from_ref(model), head: None, is_named: true }
    }

    /// The scope of a body's `model`, which is `NAME`, `NAME/HEAD`, or the handle of a model that was given no name.
    pub fn named(self, name: Option<&str>) -> Result<Self> {
        let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(self) };
        let (model, head) =
            name.split_once('/').map_or((name, None), |(it, head)| (it, Some(head)));
        let by_alias = self.models.iter().position(|it| it.alias.as_deref() == Some(name));
        match (by_alias, self.models.iter().position(|it| it.name == model), self.models) {
            (Some(index), ..) => self.narrowed(index, None),
            (None, Some(index), _) => self.narrowed(index, head),
            // As with TEI, clients can then keep the name of the service that they were written for.
            (None, None, [only]) if only.alias.is_some() => Ok(self),
            (None, None, _) => Err(self.unknown_model(name)),
        }
    }

    /// Refuses a request for a model on a server that has only an index.
    pub fn check_has_model(self) -> Result<()> {
        if self.models.is_empty() {
            return Err(Refusal::new(
                Cause::NotFound,
                "this server has only an index",
                ADD_A_MODEL,
            ));
        }
        Ok(())
    }

    /// The first model, which is the only one if the request named it. There must [be one](Self::check_has_model).
    pub fn first(self) -> &'a Arc<Model> {
        &self.models[0]
    }

    /// The model that embeds: the one that was named, or else the first that was not fine-tuned for another task.
    pub fn embedder(self) -> Result<&'a Arc<Model>> {
        let candidates = self.models.iter().filter(|model| self.is_named || model.embeds());
        let has_task = |model: &&Arc<Model>| model.heads.iter().any(|head| !head.fills_masks());
        candidates.min_by_key(|model| (has_task(model), model.heads.len())).ok_or_else(|| {
            let name = &self.first().name;
            let remedy = format!("serve one, or name a model to get its encoder's vectors, as in /models/{name}/embed");
            Refusal::new(Cause::WrongModel, "no embedding model is served", remedy)
        })
    }

    /// The head that suits a `task` best, of the first model that has such a head. A `fitness` of 0 is unfit.
    pub fn head_for(
        self,
        task: &str,
        fitness: impl Fn(&Head) -> u8,
    ) -> Result<(&'a Arc<Model>, &'a Head)> {
        let heads_of = |model: &'a Arc<Model>| match self.head {
            Some(head) => std::slice::from_ref(head),
            None => &model.heads[..],
        };
        let best = self.models.iter().flat_map(heads_of).map(&fitness).max().unwrap_or(0).max(1);
        for model in self.models {
            match Vec::from_iter(heads_of(model).iter().filter(|head| fitness(head) == best))[..] {
                [] => {}
                [head] => return Ok((model, head)),
                ref several => return Err(several_heads(model, task, several.iter().copied())),
            }
        }
        let problem = match (self.head, self.is_named) {
            (Some(head), _) => format!("the head {} cannot {task}", head.name),
            (None, true) => format!("the model {} has no head that can {task}", self.first().name),
            (None, false) => format!("no served model can {task}"),
        };
        Err(Refusal::new(Cause::WrongModel, problem, "GET /models lists what each model can do"))
    }

    fn narrowed(self, index: usize, head: Option<&str>) -> Result<Self> {
        let model = &self.models[index];
        let find = |name| {
            model.head(name).ok_or_else(|| {
                let names = Vec::from_iter(model.heads.iter().map(|head| head.name.as_str()));
                let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
                let problem =
                    format!("the model {} has no head called {}", model.name, quoted(name));
                Refusal::new(Cause::NotFound, problem, format_args!("it has {known}"))
            })
        };
        let head = head.map(find).transpose()?.or(self.head);
        Ok(Self { head, ..Self::of(model) })
    }

    fn unknown_model(self, name: &str) -> Refusal {
        let names = Vec::from_iter(self.models.iter().map(|model| model.name.as_str())).join(", ");
        let problem = format!("no model called {} is served", quoted(name));
        if names.is_empty() {
            return Refusal::new(Cause::NotFound, problem, ADD_A_MODEL);
        }
        Refusal::new(Cause::NotFound, problem, format_args!("choose one of {names}"))
    }
}

pub(crate) fn several_heads<'a>(
    model: &Model,
    task: &str,
    heads: impl IntoIterator<Item = &'a Head>,
) -> Refusal {
    let names = heads.into_iter().map(|head| format!("{}/{}", model.name, head.name));
    let names = Vec::from_iter(names).join(", ");
    Refusal::invalid(
        format_args!("the model {} has several heads that can {task}", model.name),
        format_args!("name one of {names}, in the path after /models/ or as the body's `model`"),
    )
}
