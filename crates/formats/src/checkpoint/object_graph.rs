//! The objects whose state a TF2 checkpoint holds, from TensorFlow's `trackable_object_graph.proto`.

use prost::Message;

/// The key of the string that holds a checkpoint's [`TrackableObjectGraph`].
pub(super) const OBJECT_GRAPH_KEY: &str = "_CHECKPOINTABLE_OBJECT_GRAPH";

/// The name of the attribute that is a variable's value.
pub const VARIABLE_VALUE: &str = "VARIABLE_VALUE";

/// Every object. The first is the root.
#[derive(Clone, PartialEq, Message)]
pub struct TrackableObjectGraph {
    /// The objects, which refer to each other by their places here.
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<TrackableObject>,
}

/// One object.
#[derive(Clone, PartialEq, Message)]
pub struct TrackableObject {
    /// The objects that it holds.
    #[prost(message, repeated, tag = "1")]
    pub children: Vec<ObjectReference>,
    /// Its own saved values.
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<SerializedTensor>,
}

/// An edge from an object to one that it holds. A SavedModel's object graph has the same edges.
#[derive(Clone, PartialEq, Message)]
pub struct ObjectReference {
    /// The place of the object that is held.
    #[prost(int32, tag = "1")]
    pub node_id: i32,
    /// The attribute, key or index under which it is held.
    #[prost(string, tag = "2")]
    pub local_name: String,
}

/// Where one value of an object is saved.
#[derive(Clone, PartialEq, Message)]
pub struct SerializedTensor {
    /// Which of the object's values it is, such as [`VARIABLE_VALUE`].
    #[prost(string, tag = "1")]
    pub name: String,
    /// The variable's name, without `:0`.
    #[prost(string, tag = "2")]
    pub full_name: String,
    /// Its key in the checkpoint, such as `variables/3/.ATTRIBUTES/VARIABLE_VALUE`.
    #[prost(string, tag = "3")]
    pub checkpoint_key: String,
}

impl TrackableObjectGraph {
    /// The object that the root holds by way of these names.
    pub fn find(&self, path: &[&str]) -> Option<&TrackableObject> {
        path.iter().try_fold(self.nodes.first()?, |object, name| {
            let child = object.children.iter().find(|child| child.local_name == *name)?;
            self.nodes.get(usize::try_from(child.node_id).ok()?)
        })
    }
}

impl TrackableObject {
    /// Where its value is saved, if it is a variable.
    pub fn variable(&self) -> Option<&SerializedTensor> {
        self.attributes.iter().find(|attribute| attribute.name == VARIABLE_VALUE)
    }
}
