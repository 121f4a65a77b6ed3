//! Another program's names for a network's layers, and the tensors that hold each weight there.

use diptych_artifact::WeightSpec;
use diptych_ops::{Layer, Variable};

/// Diptych's name for the word embeddings, in every network.
pub(crate) const WORD_TABLE: &str = "embeddings.word";
/// Diptych's name for the dense layer behind `pooled_output`, in every network.
pub(crate) const POOLER: &str = "pooler";

/// Diptych's name for the layer `member` of the transformer block `index`.
pub(crate) fn block_layer(index: usize, member: &str) -> String {
    format!("layers.{index}.{member}")
}

/// Diptych's name for a layer, and the other program's.
///
/// A layer that is listed several times is that many layers there, whose outputs are joined in the order listed.
pub(crate) type Name = (&'static str, &'static str);

/// How another program names a network's layers.
#[derive(Clone, Copy, Debug)]
pub struct LayerNames {
    /// The layers outside the transformer blocks, in groups that families can share.
    pub(crate) outer: &'static [&'static [Name]],
    /// What goes before the names in a block. `{}` stands for the block's index, or for that of its group, and
    /// `{in_group}` for its index in the group.
    pub(crate) block_scope: &'static str,
    /// The layers of a block.
    pub(crate) block: &'static [Name],
}

impl LayerNames {
    /// The other program's names for the shares of Diptych's `layer`. It has none if the program has no such layer.
    pub fn of(&self, layer: &str) -> Vec<String> {
        self.of_grouped(layer, 1)
    }

    /// As [`Self::of`], in a network whose blocks are in groups of `group_size`.
    pub(crate) fn of_grouped(&self, layer: &str, group_size: usize) -> Vec<String> {
        let in_block = layer.strip_prefix("layers.").and_then(|rest| rest.split_once('.'));
        match in_block.and_then(|(index, member)| Some((index.parse::<usize>().ok()?, member))) {
            Some((index, member)) => {
                let scope = (self.block_scope.replace("{}", &(index / group_size).to_string()))
                    .replace("{in_group}", &(index % group_size).to_string());
                shares(self.block, member).map(|name| format!("{scope}{name}")).collect()
            }
            None => shares(&self.outer.concat(), layer).map(str::to_owned).collect(),
        }
    }

    /// The index of the block that holds the other program's `tensor`, if a block does.
    pub fn block_index<'a>(&self, tensor: &'a str) -> Option<&'a str> {
        let (before, after) = self.block_scope.split_once("{}")?;
        Some(tensor.strip_prefix(before)?.split_once(after)?.0)
    }
}

/// The other program's names for the layer that Diptych calls `layer`.
pub(crate) fn shares(names: &[Name], layer: &str) -> impl Iterator<Item = &'static str> {
    names.iter().filter(move |(ours, _)| *ours == layer).map(|(_, theirs)| *theirs)
}

/// One of Diptych's weights, and the tensors that hold it in transformers.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// The weight's own name and shape.
    pub weight: WeightSpec,
    /// The tensors' names. Each is an equal share of the weight's first axis.
    pub tensors: Vec<String>,
}

impl Mapping {
    /// The weights of `layers`, in order. `names_of` renames a layer; one that it does not know keeps its own name.
    pub(crate) fn all(layers: &[Layer], names_of: impl Fn(&str) -> Vec<String>) -> Vec<Self> {
        let mapping = |Variable { name, shape, .. }| {
            let (layer, suffix) = name.rsplit_once('.').unwrap_or_default();
            let mut tensors =
                Vec::from_iter(names_of(layer).iter().map(|layer| format!("{layer}.{suffix}")));
            if tensors.is_empty() {
                tensors.push(name.clone());
            }
            Self { weight: WeightSpec::new(name, shape), tensors }
        };
        layers.iter().flat_map(Layer::variables).map(mapping).collect()
    }

    /// The shape of each of the tensors.
    pub fn tensor_shape(&self) -> Vec<usize> {
        let mut shape = self.weight.shape.clone();
        shape[0] /= self.tensors.len();
        shape
    }
}
