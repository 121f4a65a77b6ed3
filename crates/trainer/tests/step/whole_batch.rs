//! A loss with in-batch negatives, against PyTorch's: `scripts/record_in_batch_loss.py`.

use std::sync::Arc;

use diptych_encoder::{BackboneSpec, Engine, Feature, Features, Head};
use diptych_graph::{GraphOps, Tensor};
use diptych_ops::{Ops, Pooling, Schema};
use diptych_proptests::repository_path;
use diptych_trainer::step::{
    Example, LabelSpec, Loss, LossInputs, Objective, Optimizer, TrainState, WeightUpdate,
};
use diptych_trainer::{
    Error, Examples, Job, Prepared, Task, TaskContext, TaskError, TrainingOptions,
};

use crate::recorded::{INPUTS, recording};
use crate::setup::{ROW_LENGTH, Setup, assert_close, largest_magnitude, replicated, step};

on_every_engine!(a_loss_over_all_pairs_of_a_large_batch_has_pytorchs_gradient);

/// Each anchor must pick its own positive from all those of the batch.
struct InBatchNegatives;

impl Head for InBatchNegatives {
    const KIND: &'static str = "in_batch_negatives";
    type Config = ();

    fn declare((): &(), _: &BackboneSpec, _: &mut Schema) -> Result<Self, String> {
        Ok(Self)
    }

    fn features(&self) -> Vec<Feature> {
        vec![Feature::SequenceOutput]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        let means = ops.pool(features.get(Feature::SequenceOutput), Pooling::Mean);
        vec![ops.l2_normalize(means)]
    }
}

impl Objective for InBatchNegatives {
    fn labels(&self) -> Vec<LabelSpec> {
        Vec::new()
    }

    fn takes_pairs(&self) -> bool {
        true
    }

    fn needs_whole_batch(&self) -> bool {
        true
    }

    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let anchors = self.forward(ops, inputs.features())[0].values();
        let scores = anchors.matmul(inputs.of_second(anchors).transpose(&[1, 0])) * 20.0;
        let scores = scores.hide_unless(inputs.example_mask());
        Loss::per_example(scores.cross_entropy(inputs.slot_indices()))
    }
}

impl Task for InBatchNegatives {
    type Head = Self;

    fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<Self>, TaskError> {
        let examples =
            Examples::collect(pairs().into_iter().map(Ok::<_, Error>), context.options());
        Ok(Prepared::new((), examples?, ROW_LENGTH))
    }
}

/// Puts each gradient in place of its weight, so that a real update's gradients can be read.
#[derive(Debug)]
struct KeepGradient;

impl Optimizer for KeepGradient {
    fn name(&self) -> String {
        "keep gradient".into()
    }

    fn state(&self) -> Vec<&'static str> {
        Vec::new()
    }

    fn update<'g>(&self, update: WeightUpdate<'_, 'g>) -> Tensor<'g> {
        update.gradient
    }
}

fn pairs() -> Vec<Example> {
    let recorded = recording("in-batch");
    let mut ids = recorded["word_ids"].iter().map(|&id| id as i32);
    let mut text = |length: f32| Vec::from_iter(ids.by_ref().take(length as usize));
    Vec::from_iter(recorded["lengths"].chunks(2).map(|lengths| {
        let [anchor_types, positive_types] = [0, 1].map(|at| vec![0; lengths[at] as usize]);
        let anchor = Example::new(text(lengths[0]), anchor_types, Vec::new());
        anchor.with_second(text(lengths[1]), positive_types)
    }))
}

fn start(engine: Engine, replicas: usize) -> TrainState {
    let mut setup = Setup::one_layer();
    setup.set(|options| options.optimizer(Arc::new(KeepGradient)));
    let model = setup.model_with::<InBatchNegatives>(&()).unwrap();
    TrainState::load(replicated(engine, replicas), model, &setup.weights(), None).unwrap()
}

fn a_loss_over_all_pairs_of_a_large_batch_has_pytorchs_gradient(engine: Engine) {
    let (mut state, expected) = (start(engine, 1), recording("in-batch"));
    assert!(expected["word_ids"].len() >= 4000);
    let report = step(&mut state, &pairs(), 1.0);
    assert_close("the loss", &[report.loss], &expected["loss"], 1e-4);
    assert_close("the norm", &[report.gradient_norm], &expected["gradient_norm"], 1e-3);

    let mut variables = Vec::from_iter(state.trainable_variables());
    variables.sort_by_key(|variable| &variable.name);
    let gradients = variables.iter().map(|variable| state.read(variable).unwrap());
    let sample = gradients.flat_map(|values| values.into_iter().step_by(INPUTS.sample_stride));
    let tolerance = 1e-4 * largest_magnitude(&expected["gradients"]);
    assert_close("gradients", &Vec::from_iter(sample), &expected["gradients"], tolerance);
}

#[track_caller]
fn assert_refused(error: Option<Error>, setting: &str, remedy: &str) {
    let error = error.expect("the batch was split");
    let cause = format!("{setting}, but the loss of head needs the whole batch at once");
    assert_eq!(error.reason(), cause);
    assert!(error.remedy().unwrap().contains(remedy), "{error}");
}

#[test]
fn a_step_that_would_split_the_batch_is_refused() {
    let batch = &pairs()[..4];
    let error = start(Engine::Native, 1).step(&[batch, batch], 1.0).err();
    assert_refused(error, "accumulation_steps is 2", "raise batch_size");
    assert_refused(start(Engine::Pjrt, 2).step(&[batch], 1.0).err(), "replicas is 2", "recompute");
}

#[test]
fn a_job_that_would_split_the_batch_is_refused_before_any_engine_or_output() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("run");
    let options = || TrainingOptions::new().example_cache(folder.path().into());
    let cluster = r#"{"cluster": {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}, "task": {"type": "worker"}}"#;
    for (options, setting, remedy) in [
        (options().accumulation_steps(3), "accumulation_steps is 3", "raise batch_size"),
        (options().replicas(2), "replicas is 2", "recompute"),
        (options().cluster(cluster.into()), "TF_CONFIG is a cluster", "one machine"),
    ] {
        let job = Job::new(repository_path("artifacts/v1"), &out).task("head", InBatchNegatives);
        let job = job.training(options);
        // Sizing starts no server, so it goes first, in case the refusal is ever lost.
        assert_refused(job.compile_only("h100").err(), setting, remedy);
        assert_refused(job.run().err(), setting, remedy);
        assert!(!out.exists());
    }
}
