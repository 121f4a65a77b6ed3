//! `tf.train.Example`: named lists of integers, floats or strings.

use prost::{Message, Oneof};

/// One record. Its features are written in the order in which they were added.
#[derive(Clone, PartialEq, Message)]
pub struct Example {
    #[prost(message, required, tag = "1")]
    features: Features,
}

impl Example {
    /// Adds an `int64_list`.
    pub fn push_ints(&mut self, name: &str, values: impl IntoIterator<Item = i64>) {
        self.push(name, Kind::Ints(Ints { values: values.into_iter().collect() }));
    }

    /// Adds a `float_list`.
    pub fn push_floats(&mut self, name: &str, values: impl IntoIterator<Item = f32>) {
        self.push(name, Kind::Floats(Floats { values: values.into_iter().collect() }));
    }

    /// Adds a `bytes_list` of one string.
    pub fn push_text(&mut self, name: &str, text: &str) {
        self.push(name, Kind::Texts(Texts { values: vec![text.to_owned()] }));
    }

    /// Appends this to a TFRecord file's bytes.
    pub fn write(&self, file: &mut Vec<u8>) {
        super::push_record(file, &self.encode_to_vec());
    }

    fn push(&mut self, name: &str, kind: Kind) {
        let feature = Feature { kind: Some(kind) };
        self.features.entries.push(Entry { name: name.to_owned(), feature });
    }
}

/// A map, which on the wire is a list of its entries.
#[derive(Clone, PartialEq, Message)]
struct Features {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Entry>,
}

#[derive(Clone, PartialEq, Message)]
struct Entry {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, required, tag = "2")]
    feature: Feature,
}

#[derive(Clone, PartialEq, Message)]
struct Feature {
    #[prost(oneof = "Kind", tags = "1, 2, 3")]
    kind: Option<Kind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Kind {
    #[prost(message, tag = "1")]
    Texts(Texts),
    #[prost(message, tag = "2")]
    Floats(Floats),
    #[prost(message, tag = "3")]
    Ints(Ints),
}

#[derive(Clone, PartialEq, Message)]
struct Texts {
    #[prost(string, repeated, tag = "1")]
    values: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
struct Floats {
    #[prost(float, repeated, tag = "1")]
    values: Vec<f32>,
}

#[derive(Clone, PartialEq, Message)]
struct Ints {
    #[prost(int64, repeated, tag = "1")]
    values: Vec<i64>,
}
