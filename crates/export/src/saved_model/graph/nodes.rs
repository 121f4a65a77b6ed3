//! The nodes of one function, or of the session graph.

use std::cell::RefCell;
use std::collections::BTreeMap;

use diptych_formats::saved_model::{
    Attr, AttrList, DataType, NodeDef, TensorProto, TensorShapeProto,
};

/// An object's place in the object graph.
pub type Object = i32;

/// A tensor: an argument, or the output of a node.
#[derive(Clone, Copy)]
pub struct Value<'n> {
    pub nodes: &'n Nodes,
    index: usize,
    pub dtype: DataType,
}

impl Value<'_> {
    /// How a node's input names it.
    pub(super) fn reference(self) -> String {
        self.nodes.references.borrow()[self.index].clone()
    }
}

/// A variable, a table or a tokenizer, which functions reach through an argument that the loader fills.
#[derive(Clone, Debug)]
pub struct Resource {
    pub object: Object,
    /// The name of its node in the session graph.
    pub name: String,
    /// The type and shape of a variable's value.
    pub holds: Option<(DataType, Vec<i64>)>,
}

#[derive(Default)]
pub struct Nodes {
    /// A session graph names outputs by their number, and a function by their name.
    is_session: bool,
    pub(super) defs: RefCell<Vec<NodeDef>>,
    /// How a node's input names each [`Value`].
    references: RefCell<Vec<String>>,
    pub(super) captures: RefCell<BTreeMap<Object, Resource>>,
    /// Nodes that must run although no output depends on them.
    pub(super) effects: RefCell<Vec<String>>,
}

impl Nodes {
    pub(super) fn session() -> Self {
        Self { is_session: true, ..Self::default() }
    }

    /// Starts a node.
    pub fn op<'n>(&'n self, op: &str, inputs: &[Value<'n>]) -> Node<'n> {
        let input = inputs.iter().map(|value| value.reference()).collect();
        Node { nodes: self, def: NodeDef { op: op.to_owned(), input, ..NodeDef::default() } }
    }

    /// An argument of the function.
    pub fn argument(&self, name: &str, dtype: DataType) -> Value<'_> {
        let mut references = self.references.borrow_mut();
        references.push(name.to_owned());
        Value { nodes: self, index: references.len() - 1, dtype }
    }

    /// The handle of a resource.
    pub fn capture(&self, resource: &Resource) -> Value<'_> {
        if self.is_session {
            return self.argument(&resource.name, DataType::Resource);
        }
        self.captures.borrow_mut().insert(resource.object, resource.clone());
        self.argument(&resource.argument_name(), DataType::Resource)
    }

    /// The value of a variable.
    pub fn read(&self, variable: &Resource) -> Value<'_> {
        let dtype = variable.holds.as_ref().map_or(DataType::Invalid, |(dtype, _)| *dtype);
        self.op("ReadVariableOp", &[self.capture(variable)])
            .set("dtype", dtype)
            .output("value", dtype)
    }

    pub fn float(&self, value: f32) -> Value<'_> {
        self.constant(
            DataType::Float,
            &[],
            TensorProto { float_val: vec![value], ..TensorProto::default() },
        )
    }

    pub fn floats(&self, values: &[f32]) -> Value<'_> {
        let tensor = TensorProto { float_val: values.to_vec(), ..TensorProto::default() };
        self.constant(DataType::Float, &[values.len() as i64], tensor)
    }

    pub fn int(&self, value: i32) -> Value<'_> {
        self.constant(
            DataType::Int32,
            &[],
            TensorProto { int_val: vec![value], ..TensorProto::default() },
        )
    }

    pub fn ints(&self, values: &[i32]) -> Value<'_> {
        let tensor = TensorProto { int_val: values.to_vec(), ..TensorProto::default() };
        self.constant(DataType::Int32, &[values.len() as i64], tensor)
    }

    pub fn boolean(&self, value: bool) -> Value<'_> {
        self.int(value.into()).cast(DataType::Bool)
    }

    pub fn string(&self, value: &str) -> Value<'_> {
        self.constant(
            DataType::String,
            &[],
            TensorProto { string_val: vec![value.into()], ..TensorProto::default() },
        )
    }

    pub fn strings(&self, values: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Value<'_> {
        let string_val = Vec::from_iter(values.into_iter().map(Into::into));
        self.constant(
            DataType::String,
            &[string_val.len() as i64],
            TensorProto { string_val, ..TensorProto::default() },
        )
    }

    /// Fails the call with `message` and the values of `details`, unless `condition` holds. Gives the check's name.
    pub fn require<'n>(
        &'n self,
        condition: Value<'n>,
        message: &str,
        details: &[Value<'n>],
    ) -> String {
        let data = [&[self.string(message)], details].concat();
        self.op("Assert", &[&[condition], &data[..]].concat()).set("T", types_of(&data)).effect()
    }

    fn constant(&self, dtype: DataType, shape: &[i64], values: TensorProto) -> Value<'_> {
        let tensor = TensorProto {
            dtype: dtype.into(),
            tensor_shape: Some(TensorShapeProto::new(shape)),
            ..values
        };
        self.op("Const", &[])
            .set("dtype", dtype)
            .set("value", Attr::Tensor(tensor))
            .output("output", dtype)
    }
}

impl Resource {
    pub(super) fn argument_name(&self) -> String {
        format!("resource_{}", self.object)
    }
}

/// A node whose attributes are being set. Those with a default may be left out.
#[must_use]
pub struct Node<'n> {
    nodes: &'n Nodes,
    def: NodeDef,
}

impl<'n> Node<'n> {
    pub fn set(mut self, name: &str, value: impl IntoAttr) -> Self {
        self.def.attr.insert(name.to_owned(), value.into_attr().into());
        self
    }

    pub fn named(mut self, name: &str) -> Self {
        name.clone_into(&mut self.def.name);
        self
    }

    /// Runs it only after the nodes with these names.
    pub fn after(mut self, nodes: &[String]) -> Self {
        self.def.input.extend(nodes.iter().map(|name| format!("^{name}")));
        self
    }

    /// Adds it, and gives its only output, which the operation's definition calls `name`.
    pub fn output(self, name: &str, dtype: DataType) -> Value<'n> {
        self.outputs(&[(name, dtype)])[0]
    }

    /// Adds it, and gives its first outputs. A name that repeats is that of a list.
    pub fn outputs(self, outputs: &[(&str, DataType)]) -> Vec<Value<'n>> {
        let nodes = self.nodes;
        let node = self.add();
        let output = |(index, &(name, dtype)): (usize, &(&str, DataType))| {
            let place = outputs[..index].iter().filter(|(earlier, _)| *earlier == name).count();
            let reference = if nodes.is_session {
                format!("{node}:{index}")
            } else {
                format!("{node}:{name}:{place}")
            };
            nodes.argument(&reference, dtype)
        };
        outputs.iter().enumerate().map(output).collect()
    }

    /// Adds it as a node that every call must run, and gives its name.
    pub fn effect(self) -> String {
        let nodes = self.nodes;
        let name = self.add();
        nodes.effects.borrow_mut().push(name.clone());
        name
    }

    /// Adds it, and gives its name.
    pub fn add(mut self) -> String {
        let mut defs = self.nodes.defs.borrow_mut();
        if self.def.name.is_empty() {
            self.def.name = format!("{}_{}", self.def.op, defs.len());
        }
        let name = self.def.name.clone();
        defs.push(self.def);
        name
    }
}

pub(super) fn types_of(values: &[Value<'_>]) -> Vec<DataType> {
    values.iter().map(|value| value.dtype).collect()
}

pub(super) fn shape_list(shapes: impl IntoIterator<Item = impl AsRef<[i64]>>) -> Attr {
    let shape = shapes.into_iter().map(|shape| TensorShapeProto::new(shape.as_ref())).collect();
    Attr::List(AttrList { shape, ..AttrList::default() })
}

pub trait IntoAttr {
    fn into_attr(self) -> Attr;
}

macro_rules! into_attr {
    ($($type:ty: $convert:expr;)*) => {
        $(impl IntoAttr for $type {
            fn into_attr(self) -> Attr {
                $convert(self)
            }
        })*
    };
}

into_attr! {
    Attr: std::convert::identity;
    bool: Attr::B;
    usize: |value| Attr::I(value as i64);
    &str: |text: &str| Attr::S(text.into());
    &[i64]: |shape| Attr::Shape(TensorShapeProto::new(shape));
    DataType: |dtype: DataType| Attr::Type(dtype.into());
    Vec<DataType>: |types: Self| Attr::List(AttrList { r#type: types.into_iter().map(i32::from).collect(), ..AttrList::default() });
}
