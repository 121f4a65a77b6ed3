//! TensorBoard's event files: TFRecord frames around the few fields of `Event` that scalars need.

use std::path::Path;

use diptych_formats::tfrecord::push_record;
use prost::Message;

use super::entry::Entry;

/// TensorBoard reads the files with `tfevents` in their names, in the order of those names.
const FILE_PREFIX: &str = "events.out.tfevents.";
const FILE_SUFFIX: &str = ".diptych";
/// `SessionLog.START`.
const START: i32 = 1;
/// What a frame has before its record: the length, and a checksum of that.
const FRAME_HEADER_BYTES: usize = 12;

#[derive(Clone, PartialEq, Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Clone, PartialEq, Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

#[derive(Clone, PartialEq, Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Clone, PartialEq, Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// Optional, so that a 0 is written too.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

pub(super) fn header() -> Vec<u8> {
    frame(&Event { file_version: Some("brain.Event:2".into()), ..Event::default() })
}

/// Has TensorBoard drop what it has read of `step` and the steps after it.
pub(super) fn restart(step: u64) -> Vec<u8> {
    let session_log = Some(SessionLog { status: START });
    // One of its readers takes the first such event that it meets for the start of the job.
    frame(&Event { step, session_log, ..Event::default() }).repeat(2)
}

pub(super) fn file_name(number: u64) -> String {
    format!("{FILE_PREFIX}{number}{FILE_SUFFIX}")
}

/// The number in the name of an event file, if a job gave it that name.
pub(super) fn file_number(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?;
    name.strip_prefix(FILE_PREFIX)?.strip_suffix(FILE_SUFFIX)?.parse().ok()
}

/// Whether `bytes` are one or more sound frames. TensorBoard reads nothing that follows a torn one.
pub(super) fn is_whole(mut bytes: &[u8]) -> bool {
    let after_frame = |bytes: &[u8]| {
        let length = usize::try_from(u64::from_le_bytes(*bytes.first_chunk()?)).ok()?;
        let mut expected = Vec::new();
        push_record(&mut expected, bytes.get(FRAME_HEADER_BYTES..)?.get(..length)?);
        bytes.starts_with(&expected).then_some(expected.len())
    };
    while let Some(end) = after_frame(bytes) {
        bytes = &bytes[end..];
        if bytes.is_empty() {
            return true;
        }
    }
    false
}

pub(super) fn event(entry: &Entry) -> Vec<u8> {
    let scalar = |group, name: &str, value| Scalar {
        tag: format!("{group}/{name}"),
        simple_value: Some(value as f32),
    };
    let of_training = |loss| {
        [
            scalar("train", "loss", loss),
            scalar("train", "learning_rate", entry.learning_rate),
            scalar("train", "gradient_norm", entry.gradient_norm),
            scalar("train", "examples_per_second", entry.examples_per_second),
        ]
    };
    let mut values = Vec::from_iter(entry.loss.into_iter().flat_map(of_training));
    values.extend(entry.accuracy.map(|accuracy| scalar("train", "accuracy", accuracy)));
    for (name, task) in &entry.tasks {
        values.push(scalar("train", &format!("{name}/loss"), task.loss));
        values.extend(
            task.accuracy.map(|accuracy| scalar("train", &format!("{name}/accuracy"), accuracy)),
        );
    }
    values.extend(entry.dev.iter().map(|(name, &score)| scalar("dev", name, score)));
    frame(&Event {
        wall_time: entry.time,
        step: entry.step,
        summary: Some(Summary { values }),
        ..Event::default()
    })
}

fn frame(event: &Event) -> Vec<u8> {
    let mut record = Vec::new();
    push_record(&mut record, &event.encode_to_vec());
    record
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_those_of_tensorboards_own_writer() {
        // The same two events through `RecordWriter` of TensorBoard 2.22.
        const RECORDED: &str = "\
            0f000000000000006d532b091a0d627261696e2e4576656e743a32fc9851298a00000000000000adbb77\
            57090000000065cdcd4110ac022a7c0a110a0a747261696e2f6c6f737315000020400a1a0a1374726169\
            6e2f6c6561726e696e675f7261746515000000000a1a0a13747261696e2f6772616469656e745f6e6f72\
            6d150000803f0a200a19747261696e2f6578616d706c65735f7065725f7365636f6e6415000000410a0d\
            0a066465762f66311500004842c122d29d";
        let entry = Entry {
            step: 300,
            epoch: 1.0,
            loss: Some(2.5),
            learning_rate: 0.0,
            gradient_norm: 1.0,
            examples_per_second: 8.0,
            time: 1e9,
            dev: [("f1".into(), 50.0)].into(),
            ..Entry::default()
        };
        let bytes = [header(), event(&entry)].concat();
        let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(hex(&bytes), RECORDED);
        assert_eq!(hex(&restart(301)), "0700000000000000bbd79f1110ad023a020801ec32405e".repeat(2));
        assert!(is_whole(&bytes) && !is_whole(&bytes[..bytes.len() - 1]) && !is_whole(&[]));
    }
}
