//! The wire formats of a watch: one JSON event to a line, or frames of protobuf.

use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::api::json::text;
use crate::api::protobuf;
use crate::client::RequestError;
use crate::model::{Name, printable};

/// Puts lines together from chunks that end anywhere.
#[derive(Default)]
pub struct Lines {
    buffer: Vec<u8>,
    consumed: usize,
}

impl Lines {
    /// The lines that this chunk completes.
    pub fn push(&mut self, chunk: &[u8]) -> impl Iterator<Item = &[u8]> {
        self.buffer.drain(..self.consumed);
        self.consumed = chunk.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| self.buffer.len() + end + 1);
        self.buffer.extend_from_slice(chunk);
        self.buffer[..self.consumed].split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty())
    }
}

/// Puts frames together from chunks that end anywhere. Each begins with its length.
#[derive(Default)]
pub struct Frames(Vec<u8>);

impl Frames {
    /// The events that this chunk completes, as lines of JSON.
    pub fn push(&mut self, chunk: &[u8]) -> Result<Vec<u8>, RequestError> {
        self.0.extend_from_slice(chunk);
        let (mut rest, mut lines) = (&self.0[..], Vec::new());
        while let Some((length, body)) = rest.split_first_chunk()
            && let Some((frame, after)) = body.split_at_checked(u32::from_be_bytes(*length) as usize)
        {
            protobuf::write_event(&mut lines, frame).map_err(RequestError::lost)?;
            lines.push(b'\n');
            rest = after;
        }
        self.0.drain(..self.0.len() - rest.len());
        Ok(lines)
    }
}

pub enum Event<'a> {
    Applied(&'a RawValue),
    Deleted(&'a RawValue),
    Bookmark(Name),
}

impl<'a> Event<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Event<'a>, RequestError> {
        #[derive(Deserialize)]
        struct Wire<'a> {
            r#type: Name,
            #[serde(borrow)]
            object: &'a RawValue,
        }

        let Wire { r#type, object } = serde_json::from_slice(line).map_err(RequestError::lost)?;
        let whole = || serde_json::from_str::<Value>(object.get()).unwrap_or_default();
        match r#type.as_str() {
            "ADDED" | "MODIFIED" => Ok(Event::Applied(object)),
            "DELETED" => Ok(Event::Deleted(object)),
            "BOOKMARK" => Ok(Event::Bookmark(text(&whole()["metadata"]["resourceVersion"]).into())),
            _ => Err(error_in_stream(&whole())),
        }
    }
}

pub fn error_in_stream(status: &Value) -> RequestError {
    let message = printable(text(&status["message"])).into_owned();
    match status["code"].as_u64() {
        Some(410) => RequestError::Answered { status: StatusCode::GONE, message, retry_after: None },
        _ => RequestError::Lost(message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_stream_gives_events_or_errors() {
        let stream = ["ADDED", "BOOKMARK", "DELETED", "ERROR"].map(|r#type| {
            serde_json::json!({"type": r#type, "object": {"metadata": {"resourceVersion": "7"}, "message": "old"}})
        });
        tutti_testbed::damage::try_cases(1000, |damage| {
            let sample = format!("{}\n{}\n", damage.pick(&stream), damage.pick(&stream));
            let bytes = damage.bytes(&sample);
            let mut lines = Lines::default();
            let mut errors = 0;
            for chunk in bytes.chunks(damage.rng.usize(1..200)) {
                errors += lines.push(chunk).filter(|line| Event::parse(line).is_err()).count();
            }
            errors == 0
        });
    }

    #[test]
    fn lines_survive_any_chunking() {
        let text = b"one\ntwo\n\nthree\nfour";
        for size in 1..text.len() {
            let mut lines = Lines::default();
            let mut seen = Vec::new();
            for chunk in text.chunks(size) {
                seen.extend(lines.push(chunk).map(|line| String::from_utf8_lossy(line).into_owned()));
            }
            assert_eq!(seen, ["one", "two", "three"], "chunks of {size}");
        }
    }
}
