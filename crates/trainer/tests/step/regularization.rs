//! Regularization losses of a backbone and a head, against their values and gradients in closed form.

use std::path::Path;

use diptych_encoder::{Backbone, BackboneSpec, EncoderOptions, Engine, Feature, Features, Head};
use diptych_graph::{GraphOps, Tensor};
use diptych_ops::{Activation, Dense, Lookup, Ops, Pooling, Schema, Table, Variable};
use diptych_proptests::repository_path;
use diptych_trainer::step::{
    Example, Label, LabelSpec, Loss, LossInputs, Objective, Optimizer, WeightUpdate,
};
use diptych_trainer::{NewModel, TrainableModel, Trainer, TrainingOptions};

use crate::setup::assert_close;

on_every_engine!(regularization_joins_the_loss_once_however_an_update_is_split);

/// The strengths of the backbone's penalty and the head's.
const STRENGTHS: [f64; 2] = [0.5, 3.0];
const NAMES: [&str; 2] = ["words.weight", "scorer.weight"];

/// The mean of the word embeddings, with an L2 penalty on them unless its strength is 0.
struct BagOfWords(Table, f64);

impl Backbone for BagOfWords {
    const KIND: &'static str = "bag_of_words";
    type Config = f64;

    fn declare(&strength: &f64, schema: &mut Schema) -> Result<Self, String> {
        Ok(Self(schema.table("words", 256, 8), strength))
    }

    fn spec(&self) -> BackboneSpec {
        BackboneSpec::new(&self.0, 8, 16, &[Feature::PooledOutput])
    }

    fn forward<O: Ops>(&self, ops: &mut O, _: &[Feature]) -> Features<O::Tensor> {
        let words = ops.embed(&[(self.0.clone(), Lookup::Word)]);
        Features::from_iter([(Feature::PooledOutput, ops.pool(&words, Pooling::Mean))])
    }

    fn regularization_losses<'g>(
        &self,
        weight: &dyn Fn(&Variable) -> Tensor<'g>,
    ) -> Vec<Tensor<'g>> {
        let table = weight(&self.0.weight());
        Vec::from_iter((self.1 > 0.0).then(|| (table * table).sum_all() * self.1))
    }
}

/// A linear regression, with an L2 penalty on its kernel that is left to the trainer to sum.
struct Scorer(Dense, f64);

impl Head for Scorer {
    const KIND: &'static str = "scorer";
    type Config = f64;

    fn declare(&strength: &f64, spec: &BackboneSpec, schema: &mut Schema) -> Result<Self, String> {
        Ok(Self(schema.dense("scorer", spec.width, 1), strength))
    }

    fn features(&self) -> Vec<Feature> {
        vec![Feature::PooledOutput]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        vec![ops.dense(features.get(Feature::PooledOutput), &self.0, Activation::Identity)]
    }
}

impl Objective for Scorer {
    fn labels(&self) -> Vec<LabelSpec> {
        vec![LabelSpec::score("score")]
    }

    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let scores = self.forward(ops, inputs.features())[0].values();
        let error = scores - inputs.label("score").insert_axis(1);
        Loss::per_example(error * error)
    }

    fn regularization_losses<'g>(
        &self,
        weight: &dyn Fn(&Variable) -> Tensor<'g>,
    ) -> Vec<Tensor<'g>> {
        let kernel = weight(&self.0.weight());
        Vec::from_iter((self.1 > 0.0).then(|| kernel * kernel * self.1))
    }
}

#[derive(Debug)]
struct Sgd;

impl Optimizer for Sgd {
    fn name(&self) -> String {
        "sgd".into()
    }

    fn state(&self) -> Vec<&'static str> {
        Vec::new()
    }

    fn update<'g>(&self, update: WeightUpdate<'_, 'g>) -> Tensor<'g> {
        update.weight - update.gradient * update.scalars[0]
    }
}

fn start(engine: Engine, replicas: usize, [backbone, head]: [f64; 2], dir: &Path) -> Trainer {
    crate::setup::compile_quickly();
    NewModel::<BagOfWords>::new(backbone).save(repository_path("artifacts/v1"), dir).unwrap();
    let engine =
        EncoderOptions::new().engine(engine).install_runtime(true).backbone::<BagOfWords>();
    let options = TrainingOptions::new().optimizer(std::sync::Arc::new(Sgd));
    let options = options.max_grad_norm(0.0).replicas(replicas);
    let mut model = TrainableModel::open(dir, &engine, &options).unwrap();
    model.add_only_head::<Scorer>("scorer", &head, 16).unwrap();
    model.into_trainer().unwrap()
}

fn weights(trainer: &Trainer) -> [Vec<f32>; 2] {
    NAMES.map(|name| Vec::from_iter(trainer.read_variable(name).unwrap()))
}

fn penalties(weights: &[Vec<f32>; 2]) -> [f32; 2] {
    [0, 1].map(|at| {
        (STRENGTHS[at] * weights[at].iter().map(|&w| f64::from(w * w)).sum::<f64>()) as f32
    })
}

fn regularization_joins_the_loss_once_however_an_update_is_split(engine: Engine) {
    let folder = tempfile::tempdir().unwrap();
    let example = |id| Example::new(vec![id; 12], vec![0; 12], vec![Label::Score(id as f32 / 9.0)]);
    let batch = Vec::from_iter((5..11).map(example));

    // The reference is the same model with no penalties, plus 2λw for each penalty λ‖w‖².
    let mut plain = start(Engine::Native, 1, [0.0; 2], &folder.path().join("plain"));
    assert!(plain.regularization_losses().is_empty());
    let (before, task) = (weights(&plain), plain.gradients(&batch).unwrap());
    let loss = task.loss + penalties(&before).iter().sum::<f32>();
    let gradients = [0, 1].map(|at| {
        let terms = task.by_variable[at].1.iter().zip(&before[at]);
        Vec::from_iter(terms.map(|(gradient, w)| gradient + 2.0 * STRENGTHS[at] as f32 * w))
    });

    let splits = [(1, 6), (1, 2), (2, 6), (2, 3)].into_iter();
    for (replicas, batch_size) in
        splits.filter(|&(count, _)| count == 1 || engine != Engine::Native)
    {
        let dir = folder.path().join(format!("{replicas}-{batch_size}"));
        let mut trainer = start(engine, replicas, STRENGTHS, &dir);
        assert_close("penalties", &trainer.regularization_losses(), &penalties(&before), 1e-5);
        let found = trainer.gradients(&batch).unwrap();
        let report = trainer.step_accumulating(&Vec::from_iter(batch.chunks(batch_size)), 1.0);
        assert_close("losses", &[found.loss, report.unwrap().loss], &[loss; 2], 1e-5);
        let after = weights(&trainer);
        for at in 0..2 {
            let moves =
                Vec::from_iter(before[at].iter().zip(&after[at]).map(|(old, new)| old - new));
            assert_close(NAMES[at], &moves, &gradients[at], 1e-6);
            assert_close(NAMES[at], &found.by_variable[at].1, &gradients[at], 1e-6);
        }
        assert_close("new penalties", &trainer.regularization_losses(), &penalties(&after), 1e-5);
    }
}
