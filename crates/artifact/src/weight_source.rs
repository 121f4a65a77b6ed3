use crate::Error;

/// Anything that can give weights by name: a file, or freshly initialized values.
pub trait WeightSource: Sync {
    /// The row-major values of the weight `name`. A weight of another shape is an error.
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error>;
}
