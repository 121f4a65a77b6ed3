//! The few fields of XLA's `CompileOptionsProto` that Diptych sets. Empty options abort some plugins.

use prost::Message;

#[derive(Message)]
struct CompileOptions {
    #[prost(message, required, tag = "3")]
    build: BuildOptions,
    #[prost(message, optional, tag = "7")]
    flag: Option<Flag>,
}

/// An entry of a map. prost's own maps leave out a value of `false`, which XLA requires.
#[derive(Message)]
struct Flag {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, required, tag = "2")]
    value: FlagValue,
}

#[derive(Message)]
struct FlagValue {
    #[prost(bool, required, tag = "2")]
    is_on: bool,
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
/// `turned_off` names one of XLA's flags.
pub fn encode(replicas: usize, device_ids: Option<Vec<i64>>, turned_off: Option<&str>) -> Vec<u8> {
    let assignment = device_ids.map(|device_ids| Assignment {
        replicas: replicas as i32,
        partitions: 1,
        partition: Partition { device_ids },
    });
    let build = BuildOptions { replicas: replicas as i64, partitions: 1, assignment };
    let flag =
        turned_off.map(|name| Flag { name: name.to_owned(), value: FlagValue { is_on: false } });
    CompileOptions { build, flag }.encode_to_vec()
}
