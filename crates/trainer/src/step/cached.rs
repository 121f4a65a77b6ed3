//! The cached form of a comparison (Gao et al. 2021), for a batch that is too large for one launch.
//!
//! Each part is embedded, and keeps no activations. The loss over all the vectors gives each vector's gradient. Then
//! each part runs again, with the same dropout masks, and takes that gradient back to the weights.

use diptych_graph::{Array, PendingOutputs};

use super::launches::Launch;
use super::program::{Phase, Step};
use super::report::floats;
use crate::Error;

type Pending = Box<dyn PendingOutputs>;

/// Starts each of `launches` in turn, and gives the outputs that are terms of the loss. A launch that compares vectors,
/// or takes their gradient, waits for those before it and gets its missing input from them.
pub(super) fn run_in_order(
    step: &Step<'_>,
    launches: Vec<Launch>,
    start: impl Fn(Launch) -> Result<Pending, Error>,
) -> Result<Vec<Pending>, Error> {
    let width = step.head.objective.comparison().map_or(0, |comparison| comparison.width());
    let (mut embedded, mut gradient, mut results) = (Vec::new(), Vec::new(), Vec::new());
    for mut launch in launches {
        match launch.phase {
            Phase::Embed(_) => embedded.push(start(launch)?),
            Phase::Compare(slots) => {
                let mut vectors = vec![0.0; slots * width];
                for part in embedded.drain(..) {
                    for row in floats(part.wait()?.remove(0)).chunks(width + 1) {
                        if let Some(sequence) = (row[width] as usize).checked_sub(1) {
                            vectors[sequence * width..][..width].copy_from_slice(&row[..width]);
                        }
                    }
                }
                launch.inputs[0].insert(0, Array::f32([slots, width], vectors));
                let mut outputs = start(launch)?.wait()?;
                gradient = floats(outputs.remove(0));
                results.push(Box::new(outputs) as Pending);
            }
            Phase::Backward(shape) => {
                for (inputs, places) in launch.inputs.iter_mut().zip(&launch.places) {
                    let mut own = vec![0.0; shape.slots() * width];
                    for place in places {
                        let row = &gradient[place.sequence * width..][..width];
                        own[place.slot * width..][..width].copy_from_slice(row);
                    }
                    inputs.push(Array::f32([shape.slots(), width], own));
                }
                results.push(start(launch)?);
            }
            _ => results.push(start(launch)?),
        }
    }
    Ok(results)
}
