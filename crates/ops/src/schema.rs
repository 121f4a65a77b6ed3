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
        self.declare_dense(name, [inputs, outputs], None, true)
    }

    /// Declares a dense layer that adds no bias, stored as `{name}.weight`.
    pub fn dense_without_bias(
        &mut self,
        name: impl Into<String>,
        inputs: usize,
        outputs: usize,
    ) -> Dense {
        self.declare_dense(name, [inputs, outputs], None, false)
    }

    /// Declares a dense layer whose kernel is `table` itself. Only `{name}.bias` is its own.
    pub fn tied_dense(&mut self, name: impl Into<String>, table: &Table) -> Dense {
        self.declare_dense(name, [table.width, table.rows], Some(table.clone()), true)
    }

    /// Declares a dense layer whose kernel is `table` itself, and which adds no bias.
    #[doc(hidden)]
    pub fn tied_dense_without_bias(&mut self, name: impl Into<String>, table: &Table) -> Dense {
        self.declare_dense(name, [table.width, table.rows], Some(table.clone()), false)
    }

    /// Declares a layer norm, stored as `{name}.weight` and `{name}.bias`.
    pub fn norm(&mut self, name: impl Into<String>, width: usize, epsilon: f32) -> Norm {
        self.declare_norm(name, width, epsilon, true)
    }

    /// Declares a layer norm that scales but adds no bias, stored as `{name}.weight`.
    pub fn norm_without_bias(
        &mut self,
        name: impl Into<String>,
        width: usize,
        epsilon: f32,
    ) -> Norm {
        self.declare_norm(name, width, epsilon, false)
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

    fn declare_dense(
        &mut self,
        name: impl Into<String>,
        [inputs, outputs]: [usize; 2],
        tied_to: Option<Table>,
        has_bias: bool,
    ) -> Dense {
        let (slot, name) = (self.layers.len(), self.scoped_name(name));
        let dense = Dense { slot, name, inputs, outputs, tied_to, has_bias };
        self.layers.push(Layer::Dense(dense.clone()));
        dense
    }

    fn declare_norm(
        &mut self,
        name: impl Into<String>,
        width: usize,
        epsilon: f32,
        has_bias: bool,
    ) -> Norm {
        let (slot, name) = (self.layers.len(), self.scoped_name(name));
        let norm = Norm { slot, name, width, epsilon, has_bias };
        self.layers.push(Layer::Norm(norm.clone()));
        norm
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
        let (weight, bias) = match self {
            Self::Table(table) => (Some(table.weight()), None),
            Self::Dense(dense) => {
                (dense.tied_to.is_none().then(|| dense.weight()), dense.optional_bias())
            }
            Self::Norm(norm) => (Some(norm.weight()), norm.optional_bias()),
        };
        weight.into_iter().chain(bias).collect()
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
    has_bias: bool,
}

impl Dense {
    /// The kernel: `[outputs, inputs]`, as in PyTorch.
    pub fn weight(&self) -> Variable {
        let own = || Variable::new(&self.name, Role::Kernel, vec![self.outputs, self.inputs]);
        self.tied_to.as_ref().map_or_else(own, Table::weight)
    }

    /// The bias: `[outputs]`. If the layer was declared without one, no model holds this variable.
    pub fn bias(&self) -> Variable {
        Variable::new(&self.name, Role::Bias, vec![self.outputs])
    }

    /// The bias, unless the layer was declared without one.
    pub fn optional_bias(&self) -> Option<Variable> {
        self.has_bias.then(|| self.bias())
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
    has_bias: bool,
}

impl Norm {
    /// The scale: `[width]`.
    pub fn weight(&self) -> Variable {
        Variable::new(&self.name, Role::Scale, vec![self.width])
    }

    /// The shift: `[width]`. If the norm was declared without one, no model holds this variable.
    pub fn bias(&self) -> Variable {
        Variable::new(&self.name, Role::Bias, vec![self.width])
    }

    /// The shift, unless the norm was declared without one.
    pub fn optional_bias(&self) -> Option<Variable> {
        self.has_bias.then(|| self.bias())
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
