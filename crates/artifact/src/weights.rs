//! Reading a part's weights: f32 tensors in a safetensors file, one at a time.

use safetensors::Dtype;

use crate::{Error, TensorFile, WeightReader, WeightSource, WeightSpec};

const _: () = assert!(cfg!(target_endian = "little"), "weights are copied as little-endian bytes");

/// A weights file. It is not mapped, so an engine that packs weights holds only its own copy.
#[derive(Clone, Debug)]
pub struct Weights(pub(crate) TensorFile);

impl Weights {
    /// Every weight, in the order of the file.
    pub fn specs(&self) -> Vec<WeightSpec> {
        self.0.specs()
    }
}

impl WeightSource for Weights {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let read = self.reader(name, shape)?;
        let mut values = vec![0.0; shape.iter().product()];
        read(0, &mut values).map(|()| values)
    }

    fn reader(&self, name: &str, shape: &[usize]) -> Result<WeightReader<'_>, Error> {
        let info = self.0.info(name).ok_or_else(|| Error::MissingWeight { name: name.into() })?;
        if info.shape != shape {
            let (expected, found) = (shape.to_vec(), info.shape.clone());
            return Err(Error::WrongShape { name: name.into(), expected, found });
        }
        if info.dtype != Dtype::F32 {
            let problem = format!("the weight {name} is {}, not F32", info.dtype);
            return Err(Error::damaged(self.0.path(), problem));
        }
        let len: usize = shape.iter().product();
        Ok(Box::new(move |first, piece| {
            assert!(first + piece.len() <= len, "a piece must lie within its weight");
            self.0.read(info, first * size_of::<f32>(), bytemuck::cast_slice_mut(piece))
        }))
    }
}
