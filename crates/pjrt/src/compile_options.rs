//! The few fields of XLA's `CompileOptionsProto` that Diptych sets. Empty options abort some plugins.

use prost::Message;

#[derive(Message)]
struct CompileOptions {
    #[prost(message, required, tag = "3")]
    build: BuildOptions,
}

#[derive(Message)]
struct BuildOptions {
    #[prost(int64, tag = "4")]
    replicas: i64,
    #[prost(int64, tag = "5")]
    partitions: i64,
    #[prost(message, optional, tag = "9")]
    assignment: Option<Assignment>,
}

#[derive(Message)]
struct Assignment {
    #[prost(int32, tag = "1")]
    replicas: i32,
    #[prost(int32, tag = "2")]
    partitions: i32,
    #[prost(message, required, tag = "3")]
    partition: Partition,
}

#[derive(Message)]
struct Partition {
    #[prost(int64, repeated, tag = "1")]
    device_ids: Vec<i64>,
}

/// Options for this many replicas: on the devices with these ids, or else where the plugin likes.
pub fn encode(replicas: usize, device_ids: Option<Vec<i64>>) -> Vec<u8> {
    let assignment = device_ids.map(|device_ids| Assignment {
        replicas: replicas as i32,
        partitions: 1,
        partition: Partition { device_ids },
    });
    let build = BuildOptions { replicas: replicas as i64, partitions: 1, assignment };
    CompileOptions { build }.encode_to_vec()
}
