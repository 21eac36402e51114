//! The end-to-end tests compare the numbers with a real API server's.

use std::cell::Cell;

use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserialize, Deserializer, Error as _, IntoDeserializer, Visitor};

use super::*;
use crate::api::pod::PodWire;

/// Leads a reader down a path, and notes the fields that it asks for at the end.
#[derive(Clone, Copy)]
struct Probe<'a>(&'a [&'static str], &'a Cell<Option<&'static [&'static str]>>);

impl<'de> IntoDeserializer<'de> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("it has no fields"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new([self].into_iter()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Some((first, rest)) = self.0.split_first() else {
            self.1.set(Some(fields));
            return Err(Error::custom("the end of the path"));
        };
        MapAccessDeserializer::new(MapDeserializer::new([(*first, Probe(rest, self.1))].into_iter()))
            .deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct map enum identifier ignored_any
    }
}

fn flattened(fields: &'static [Field]) -> Vec<&'static Field> {
    fields
        .iter()
        .flat_map(|field| if let Type::Inline(inner) = field.2 { flattened(inner) } else { vec![field] })
        .collect()
}

/// The fields that are read at this path or below it, each with whether the schema has it.
fn fields_read(path: &[&'static str], fields: &'static [Field]) -> Vec<(String, bool)> {
    let (asked, fields) = (Cell::new(None), flattened(fields));
    drop(PodWire::deserialize(Probe(path, &asked)));
    let judge = |name: &&str| (format!("{}.{name}", path.join(".")), fields.iter().any(|field| field.1 == *name));
    let below = fields.iter().flat_map(|Field(_, name, r#type)| match r#type {
        Type::Message(inner) | Type::List(Type::Message(inner)) => fields_read(&[path, &[name]].concat(), inner),
        _ => Vec::new(),
    });
    asked.get().unwrap_or_default().iter().map(judge).chain(below).collect()
}

#[test]
fn every_field_that_is_read_of_a_pod_has_its_number() {
    let read = fields_read(&[], POD);
    assert!(read.len() > 200, "only {} fields were found", read.len());
    let missing: Vec<_> = read.into_iter().filter(|(_, is_known)| !is_known).map(|(path, _)| path).collect();
    // The spec's claims and the status's share one reader, and only the spec's have this field.
    assert_eq!(missing, ["status.resourceClaimStatuses.resourceClaimTemplateName"]);
}

fn message(fields: &[(u8, &[u8])]) -> Vec<u8> {
    fields.iter().flat_map(|(number, bytes)| [&[number << 3 | 2, bytes.len() as u8], *bytes].concat()).collect()
}

#[test]
fn damaged_protobuf_gives_json_or_an_error() {
    let label = message(&[(1, b"team"), (2, b"\"a\"\xff")]);
    let metadata = message(&[(1, b"train"), (8, &[8, 60]), (9, &[]), (11, &label), (14, b"one"), (14, b"")]);
    let pod = [MAGIC, &message(&[(1, &message(&[(2, b"Pod")])), (2, &message(&[(1, &metadata)]))])].concat();
    let event = message(&[(1, b"ADDED"), (2, &message(&[(1, &pod)]))]);
    let read = |event: &[u8]| {
        let mut json = Vec::new();
        write_event(&mut json, event).ok().map(|()| serde_json::from_slice::<serde_json::Value>(&json).unwrap())
    };
    let metadata = serde_json::json!({
        "name": "train", "creationTimestamp": "1970-01-01T00:01:00Z", "labels": {"team": "\"a\"\u{fffd}"}, "finalizers": ["one", ""],
    });
    assert_eq!(read(&event), Some(serde_json::json!({"type": "ADDED", "object": {"metadata": metadata}})));

    let mut random = fastrand::Rng::with_seed(1);
    let damaged = |_| {
        let mut event = event.clone();
        let place = random.usize(..event.len());
        event[place] = random.u8(..);
        read(&event)
    };
    assert!((500..4_500).contains(&(0..5_000).filter_map(damaged).count()));
}
