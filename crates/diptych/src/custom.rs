//! A reader, backbone, head, optimizer or schedule of your own.
//!
//! A forward pass is written over [`Ops`], and so runs on every engine. A loss or an optimizer is
//! written in [`Tensor`]'s operations, and its gradients are derived.

pub use diptych_encoder::{Backbone, BackboneSpec, Feature, Features, Head, HeadedModel};
pub use diptych_graph::{Activations, GraphOps, Tensor};
pub use diptych_ops::{
    Activation, AttentionSpec, Dense, DisentangledPositions, Gate, Lookup, Norm, Ops, Pooling,
    PositionProjection, RelativeBias, Role, Rotary, Schema, Table, Variable,
};
pub use diptych_trainer::step::{LabelSpec, Loss, LossInputs, Objective, Optimizer, WeightUpdate};
pub use diptych_trainer::{
    CustomSchedule, Evaluation, NewModel, OnProgress, Prepared, Task, TaskContext, TaskError,
};
