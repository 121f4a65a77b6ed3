use crate::Error;

/// Anything that can give weights by name: a file, or freshly initialized values.
pub trait WeightSource: Sync {
    /// The row-major values of the weight `name`. A weight of another shape is an error.
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error>;

    /// The same values, for a caller that reads them piece by piece into memory of its own.
    fn reader(&self, name: &str, shape: &[usize]) -> Result<WeightReader<'_>, Error> {
        let values = self.read(name, shape)?;
        Ok(Box::new(move |first, piece| {
            piece.copy_from_slice(&values[first..][..piece.len()]);
            Ok(())
        }))
    }
}

/// Fills a slice with one weight's values, from the given index on. It panics if the weight has too few.
pub type WeightReader<'a> = Box<dyn Fn(usize, &mut [f32]) -> Result<(), Error> + Sync + 'a>;
