//! Declarations of weights. They hold names and shapes; engines hold the values.

/// The layers of a model, in the order of their declaration.
///
/// A head extends a copy of its encoder's schema, so the encoder's slots stay valid.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    layers: Vec<Layer>,
    /// What goes before the names that are declared now.
    scope: String,
}

impl Schema {
    /// Declares an embedding table, stored as `{name}.weight`.
    pub fn table(&mut self, name: impl Into<String>, rows: usize, width: usize) -> Table {
        let table = Table { slot: self.layers.len(), name: self.scoped_name(name), rows, width };
        self.layers.push(Layer::Table(table.clone()));
        table
    }

    /// Declares a dense layer, stored as `{name}.weight` and `{name}.bias`.
    pub fn dense(&mut self, name: impl Into<String>, inputs: usize, outputs: usize) -> Dense {
        let dense = Dense {
            slot: self.layers.len(),
            name: self.scoped_name(name),
            inputs,
            outputs,
            tied_to: None,
        };
        self.layers.push(Layer::Dense(dense.clone()));
        dense
    }

    /// Declares a dense layer whose kernel is `table` itself. Only `{name}.bias` is its own.
    pub fn tied_dense(&mut self, name: impl Into<String>, table: &Table) -> Dense {
        let (slot, name, tied_to) =
            (self.layers.len(), self.scoped_name(name), Some(table.clone()));
        let dense = Dense { slot, name, inputs: table.width, outputs: table.rows, tied_to };
        self.layers.push(Layer::Dense(dense.clone()));
        dense
    }

    /// Declares a layer norm, stored as `{name}.weight` and `{name}.bias`.
    pub fn norm(&mut self, name: impl Into<String>, width: usize, epsilon: f32) -> Norm {
        let norm = Norm { slot: self.layers.len(), name: self.scoped_name(name), width, epsilon };
        self.layers.push(Layer::Norm(norm.clone()));
        norm
    }

    /// Puts `scope` before the names that are declared from now on.
    #[doc(hidden)]
    pub fn enter(&mut self, scope: &str) {
        scope.clone_into(&mut self.scope);
    }

    /// Every layer; a layer's `slot` is its index here.
    #[doc(hidden)]
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Every layer's variables, in order.
    pub fn variables(&self) -> impl Iterator<Item = Variable> + '_ {
        self.layers.iter().flat_map(Layer::variables)
    }

    fn scoped_name(&self, name: impl Into<String>) -> String {
        self.scope.clone() + &name.into()
    }
}

/// One declaration in a [`Schema`].
#[derive(Clone, Debug, PartialEq)]
pub enum Layer {
    /// An embedding table.
    Table(Table),
    /// A dense layer.
    Dense(Dense),
    /// A layer norm.
    Norm(Norm),
}

impl Layer {
    /// The layer's own weight and bias, as far as it has them.
    pub fn variables(&self) -> Vec<Variable> {
        match self {
            Self::Table(table) => vec![table.weight()],
            Self::Dense(dense) if dense.tied_to.is_some() => vec![dense.bias()],
            Self::Dense(dense) => vec![dense.weight(), dense.bias()],
            Self::Norm(norm) => vec![norm.weight(), norm.bias()],
        }
    }
}

/// An embedding table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Table {
    /// Its index in the schema.
    #[doc(hidden)]
    pub slot: usize,
    /// The stem of its variable's name.
    pub name: String,
    /// The number of ids.
    pub rows: usize,
    /// The width of a row.
    pub width: usize,
}

impl Table {
    /// The table: `[rows, width]`.
    pub fn weight(&self) -> Variable {
        Variable::new(&self.name, Role::Table, vec![self.rows, self.width])
    }
}

/// A dense layer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Dense {
    /// Its index in the schema.
    #[doc(hidden)]
    pub slot: usize,
    /// The stem of its variables' names.
    pub name: String,
    /// The width that it reads.
    pub inputs: usize,
    /// The width that it gives.
    pub outputs: usize,
    tied_to: Option<Table>,
}

impl Dense {
    /// The kernel: `[outputs, inputs]`, as in PyTorch.
    pub fn weight(&self) -> Variable {
        let own = || Variable::new(&self.name, Role::Kernel, vec![self.outputs, self.inputs]);
        self.tied_to.as_ref().map_or_else(own, Table::weight)
    }

    /// The bias: `[outputs]`.
    pub fn bias(&self) -> Variable {
        Variable::new(&self.name, Role::Bias, vec![self.outputs])
    }
}

/// A layer norm.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Norm {
    /// Its index in the schema.
    #[doc(hidden)]
    pub slot: usize,
    /// The stem of its variables' names.
    pub name: String,
    /// The width of a row.
    pub width: usize,
    /// Added to the variance.
    pub epsilon: f32,
}

impl Norm {
    /// The scale: `[width]`.
    pub fn weight(&self) -> Variable {
        Variable::new(&self.name, Role::Scale, vec![self.width])
    }

    /// The shift: `[width]`.
    pub fn bias(&self) -> Variable {
        Variable::new(&self.name, Role::Bias, vec![self.width])
    }
}

/// One named f32 tensor of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variable {
    /// Its name in the weights file.
    pub name: String,
    /// Its row-major shape.
    pub shape: Vec<usize>,
    /// What it does in its layer.
    pub role: Role,
}

impl Variable {
    fn new(stem: &str, role: Role, shape: Vec<usize>) -> Self {
        let suffix = if role == Role::Bias { "bias" } else { "weight" };
        Self { name: format!("{stem}.{suffix}"), shape, role }
    }
}

/// What a variable does, which decides how it is initialized and whether it decays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// An embedding table.
    Table,
    /// A dense layer's matrix.
    Kernel,
    /// A layer norm's scale.
    Scale,
    /// What a dense layer or a norm adds.
    Bias,
}
