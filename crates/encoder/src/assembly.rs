//! A backbone and any number of heads, declared in one schema so that they load as one model.

use std::collections::HashMap;

use diptych_artifact::{Part, WeightReader, WeightSource, Weights};
use diptych_ops::Schema;

use crate::model::Model;
use crate::precision::Resolved;
use crate::{AnyBackbone, EncoderOptions, Error, Head, declare_head};

/// The layers of a backbone and of the heads that were added to it. No weight has been read yet.
pub(crate) struct Assembly {
    backbone: AnyBackbone,
    schema: Schema,
    /// The encoder's part, and then each head's.
    parts: Vec<Part>,
    saved_as: HashMap<String, SavedAs>,
}

/// Where one of a head's variables is saved.
struct SavedAs {
    /// The index of its part.
    part: usize,
    /// Its name in that part's file, which has no scope.
    name: String,
}

impl Assembly {
    /// Starts with the `backbone` that is saved in `encoder`.
    pub fn new(encoder: &Part, backbone: AnyBackbone) -> Self {
        let (schema, parts) = (backbone.schema.clone(), vec![encoder.clone()]);
        Self { backbone, schema, parts, saved_as: HashMap::new() }
    }

    /// Declares the head in `part`. Its variables' names begin with `scope`, which keeps them apart from other heads'.
    pub fn add_head<H: Head>(&mut self, part: &Part, scope: &str) -> Result<H, Error> {
        let earlier = self.schema.variables().count();
        self.schema.enter(scope);
        let (head, _) = declare_head(&part.config()?, &self.backbone.spec, &mut self.schema)?;
        for variable in self.schema.variables().skip(earlier) {
            let name = variable.name.strip_prefix(scope).unwrap_or(&variable.name).to_owned();
            self.saved_as.insert(variable.name, SavedAs { part: self.parts.len(), name });
        }
        self.parts.push(part.clone());
        Ok(head)
    }

    /// Reads the weights of every part onto one engine.
    pub fn load(self, options: &EncoderOptions, resolved: Resolved) -> Result<Model, Error> {
        let Self { backbone, schema, parts, saved_as } = self;
        let files = parts.iter().map(Part::weights).collect::<Result<_, _>>()?;
        Model::load(&parts, backbone, &schema, &Joined { files, saved_as }, options, resolved)
    }
}

/// The weights of all the parts, under their names in the schema.
struct Joined {
    files: Vec<Weights>,
    saved_as: HashMap<String, SavedAs>,
}

impl Joined {
    /// The index of the file that holds a variable, and its name there.
    fn find<'n>(&'n self, name: &'n str) -> (usize, &'n str) {
        self.saved_as.get(name).map_or((0, name), |saved| (saved.part, &saved.name))
    }
}

impl WeightSource for Joined {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        let (file, name) = self.find(name);
        self.files[file].read(name, shape)
    }

    fn reader(
        &self,
        name: &str,
        shape: &[usize],
    ) -> Result<WeightReader<'_>, diptych_artifact::Error> {
        let (file, name) = self.find(name);
        self.files[file].reader(name, shape)
    }
}
