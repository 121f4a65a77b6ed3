//! The values of an index, from TensorFlow's `tensor_bundle.proto`.

use prost::Message;

use crate::ElementType;

/// The version of the format that is read and written here.
pub(super) const VERSION: i32 = 1;

/// The value of the empty key.
#[derive(Message)]
pub(super) struct Header {
    #[prost(int32, tag = "1")]
    pub num_shards: i32,
    /// 0 for little-endian.
    #[prost(int32, tag = "2")]
    pub endianness: i32,
    #[prost(message, optional, tag = "3")]
    pub version: Option<Version>,
}

#[derive(Message)]
pub(super) struct Version {
    #[prost(int32, tag = "1")]
    pub producer: i32,
    #[prost(int32, tag = "2")]
    pub min_consumer: i32,
}

/// The value of a tensor's key.
#[derive(Message)]
pub(super) struct BundleEntry {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
    #[prost(uint32, tag = "3")]
    pub shard_id: u32,
    #[prost(uint64, tag = "4")]
    pub offset: u64,
    #[prost(uint64, tag = "5")]
    pub size: u64,
    #[prost(fixed32, tag = "6")]
    pub crc32c: u32,
    /// Set for a partitioned variable, whose values are under other keys.
    #[prost(bytes = "vec", repeated, tag = "7")]
    pub slices: Vec<Vec<u8>>,
}

#[derive(Message)]
pub(super) struct Shape {
    #[prost(message, repeated, tag = "2")]
    pub dim: Vec<Dim>,
}

#[derive(Message)]
pub(super) struct Dim {
    #[prost(uint64, tag = "1")]
    pub size: u64,
}

pub(super) const DT_FLOAT: i32 = 1;
pub(super) const DT_STRING: i32 = 7;
pub(super) const DT_BOOL: i32 = 10;

pub(super) fn element_type(dtype: i32) -> ElementType {
    match dtype {
        DT_FLOAT => ElementType::F32,
        2 => ElementType::F64,
        14 => ElementType::BF16,
        19 => ElementType::F16,
        _ => ElementType::Other,
    }
}
