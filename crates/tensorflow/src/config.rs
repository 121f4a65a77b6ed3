//! The fields of TensorFlow's protobufs that Diptych sets. The crate keeps its own types private.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Clone, Message)]
pub(crate) struct ConfigProto {
    #[prost(btree_map = "string, int32", tag = "1")]
    pub device_count: BTreeMap<String, i32>,
    #[prost(int32, tag = "2")]
    pub intra_op_threads: i32,
    #[prost(string, repeated, tag = "4")]
    pub device_filters: Vec<String>,
    #[prost(int32, tag = "5")]
    pub inter_op_threads: i32,
    #[prost(message, required, tag = "6")]
    pub gpu: GpuOptions,
    #[prost(bool, tag = "7")]
    pub allow_soft_placement: bool,
    #[prost(bool, tag = "9")]
    pub use_per_session_threads: bool,
    #[prost(message, required, tag = "10")]
    pub graph: GraphOptions,
    #[prost(message, required, tag = "16")]
    pub collectives: CollectiveOptions,
}

#[derive(Clone, Message)]
pub(crate) struct GpuOptions {
    #[prost(bool, tag = "4")]
    pub allow_growth: bool,
}

#[derive(Clone, Message)]
pub(crate) struct GraphOptions {
    #[prost(message, required, tag = "10")]
    pub rewrites: RewriterConfig,
}

#[derive(Clone, Message)]
pub(crate) struct RewriterConfig {
    #[prost(bool, tag = "19")]
    pub disable_meta_optimizer: bool,
}

/// `ConfigProto.Experimental`.
#[derive(Clone, Message)]
pub(crate) struct CollectiveOptions {
    #[prost(string, tag = "1")]
    pub group_leader: String,
}

#[derive(Message)]
pub(crate) struct OpList {
    #[prost(message, repeated, tag = "1")]
    pub operations: Vec<OpName>,
}

/// `OpDef`.
#[derive(Message)]
pub(crate) struct OpName {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Message)]
pub(crate) struct ServerDef {
    #[prost(message, required, tag = "1")]
    pub cluster: ClusterDef,
    #[prost(string, tag = "2")]
    pub job_name: String,
    #[prost(int32, tag = "3")]
    pub task_index: i32,
    #[prost(message, required, tag = "4")]
    pub session_config: ConfigProto,
    #[prost(string, tag = "5")]
    pub protocol: String,
}

#[derive(Message)]
pub(crate) struct ClusterDef {
    #[prost(message, required, tag = "1")]
    pub job: JobDef,
}

#[derive(Message)]
pub(crate) struct JobDef {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(btree_map = "int32, string", tag = "2")]
    pub tasks: BTreeMap<i32, String>,
}

#[derive(Message)]
pub(crate) struct RunOptions {
    #[prost(message, required, tag = "8")]
    pub collectives: CollectiveRunOptions,
}

/// `RunOptions.Experimental`.
#[derive(Message)]
pub(crate) struct CollectiveRunOptions {
    #[prost(int64, tag = "1")]
    pub graph_key: i64,
}
