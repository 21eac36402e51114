//! Turns pods in Kubernetes' protobuf into JSON that has only the fields which Tutti reads.
//!
//! Writing a pod as JSON costs the API server several times as much, and pods are most of what it sends. Going by way
//! of JSON leaves one reader of pods, with one set of errors.

mod schema;
#[cfg(test)]
mod tests;

use prost::encoding::{WireType, decode_key, decode_varint};

use self::schema::{Field, POD, POD_LIST, STATUS, Type};
use crate::model::{Time, format_time};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

#[derive(Debug, thiserror::Error)]
#[error("the API server's answer is not the protobuf of a pod, a list of pods or a status")]
pub struct Malformed;

/// A field's value on the wire. No field that is read has a fixed width.
#[derive(Clone, Copy)]
enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    fn bytes(self) -> Result<&'a [u8], Malformed> {
        if let Value::Bytes(bytes) = self { Ok(bytes) } else { Err(Malformed) }
    }

    fn number(self) -> Result<i64, Malformed> {
        if let Value::Number(number) = self { Ok(number.cast_signed()) } else { Err(Malformed) }
    }
}

fn take_field<'a>(message: &mut &'a [u8]) -> Result<(u32, Value<'a>), Malformed> {
    let (number, wire_type) = decode_key(message).or(Err(Malformed))?;
    let length = match wire_type {
        WireType::Varint => return Ok((number, Value::Number(decode_varint(message).or(Err(Malformed))?))),
        WireType::LengthDelimited => decode_varint(message).or(Err(Malformed))?.try_into().or(Err(Malformed))?,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        WireType::StartGroup | WireType::EndGroup => return Err(Malformed),
    };
    Ok((number, Value::Bytes(message.split_off(..length).ok_or(Malformed)?)))
}

fn find(mut message: &[u8], wanted: u32) -> Result<Option<Value<'_>>, Malformed> {
    while !message.is_empty() {
        if let (number, value) = take_field(&mut message)?
            && number == wanted
        {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

fn bytes_of(message: &[u8], wanted: u32) -> Result<&[u8], Malformed> {
    find(message, wanted)?.map_or(Ok(&[]), Value::bytes)
}

/// Appends a pod, a list of pods or a status.
pub fn write_object(json: &mut Vec<u8>, bytes: &[u8]) -> Result<(), Malformed> {
    let envelope = bytes.strip_prefix(MAGIC).ok_or(Malformed)?;
    let fields = match bytes_of(bytes_of(envelope, 1)?, 2)? {
        b"Pod" => POD,
        b"PodList" => POD_LIST,
        b"Status" => STATUS,
        _ => return Err(Malformed),
    };
    write_value(json, &Type::Message(fields), Value::Bytes(bytes_of(envelope, 2)?))
}

/// Appends one event of a watch, from its frame without the length.
pub fn write_event(json: &mut Vec<u8>, frame: &[u8]) -> Result<(), Malformed> {
    json.extend(br#"{"type":"#);
    write_text(json, bytes_of(frame, 1)?)?;
    json.extend(br#","object":"#);
    write_object(json, bytes_of(bytes_of(frame, 2)?, 1)?)?;
    json.push(b'}');
    Ok(())
}

fn write_text(json: &mut Vec<u8>, text: &[u8]) -> Result<(), Malformed> {
    serde_json::to_writer(json, &String::from_utf8_lossy(text)).or(Err(Malformed))
}

fn write_value(json: &mut Vec<u8>, r#type: &Type, value: Value<'_>) -> Result<(), Malformed> {
    match r#type {
        Type::Text => write_text(json, value.bytes()?),
        Type::Number => serde_json::to_writer(json, &value.number()?).or(Err(Malformed)),
        Type::Flag => serde_json::to_writer(json, &(value.number()? != 0)).or(Err(Malformed)),
        Type::Quantity => write_text(json, bytes_of(value.bytes()?, 1)?),
        Type::Time => {
            let seconds = find(value.bytes()?, 1)?.map_or(Ok(0), Value::number)?;
            write_text(json, format_time(Time(seconds.saturating_mul(1000))).as_bytes())
        }
        Type::Message(fields) | Type::Inline(fields) => {
            json.push(b'{');
            write_fields(json, fields, value.bytes()?)?;
            json.push(b'}');
            Ok(())
        }
        Type::List(element) => write_value(json, element, value),
        Type::Map(element) => {
            write_text(json, bytes_of(value.bytes()?, 1)?)?;
            json.push(b':');
            write_value(json, element, Value::Bytes(bytes_of(value.bytes()?, 2)?))
        }
    }
}

/// The API server writes the elements of a list or a map one after the other.
fn write_fields(json: &mut Vec<u8>, fields: &[Field], mut message: &[u8]) -> Result<(), Malformed> {
    let mut open: Option<(u32, u8)> = None;
    while !message.is_empty() {
        let (number, value) = take_field(&mut message)?;
        let Some(Field(_, name, r#type)) = fields.iter().find(|field| field.0 == number) else { continue };
        // Protobuf has these where JSON has no field.
        if matches!((r#type, value), (Type::Text | Type::Time, Value::Bytes([]))) {
            continue;
        }
        json.extend(open.take_if(|(other, _)| *other != number).map(|(_, closing)| closing));
        if let Type::Inline(fields) = r#type {
            write_fields(json, fields, value.bytes()?)?;
            continue;
        }
        if json.last() != Some(&b'{') {
            json.push(b',');
        }
        if open.is_none() {
            [b"\"", name.as_bytes(), b"\":"].iter().for_each(|part| json.extend_from_slice(part));
            let brackets = match r#type {
                Type::List(_) => Some(b"[]"),
                Type::Map(_) => Some(b"{}"),
                _ => None,
            };
            json.extend(brackets.map(|brackets| brackets[0]));
            open = brackets.map(|brackets| (number, brackets[1]));
        }
        write_value(json, r#type, value)?;
    }
    json.extend(open.map(|(_, closing)| closing));
    Ok(())
}
