//! The values of an index, from TensorFlow's `tensor_bundle.proto`.

use prost::Message;

use crate::ElementType;
use crate::saved_model::{DataType, TensorShapeProto, VersionDef};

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
    pub version: Option<VersionDef>,
}

/// The value of a tensor's key.
#[derive(Message)]
pub(super) struct BundleEntry {
    #[prost(enumeration = "DataType", tag = "1")]
    pub dtype: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShapeProto>,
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

impl BundleEntry {
    pub fn element_type(&self) -> ElementType {
        match self.dtype() {
            DataType::Float => ElementType::F32,
            DataType::Double => ElementType::F64,
            DataType::Bfloat16 => ElementType::BF16,
            DataType::Half => ElementType::F16,
            _ => ElementType::Other,
        }
    }
}
