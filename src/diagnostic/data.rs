//! YAML of any shape, read as dbt reads it: `yes` and `off` are booleans, but `Y` and `N` are letters.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::SourceFile;
use super::yaml::Spanned;

#[derive(JsonSchema)]
#[schemars(with = "Value", inline)]
pub enum Data {
    Scalar(Value),
    List(Vec<Spanned<Data>>),
    Map(IndexMap<String, Spanned<Data>>),
}

impl SourceFile {
    pub fn value(self: &Arc<Self>, data: &Spanned<Data>) -> Value {
        match &data.value {
            Data::Scalar(Value::Bool(_)) if self.written(data).len() == 1 => self.written(data).into(),
            // A code such as a postcode, which would lose its zeros as a number.
            Data::Scalar(Value::Number(_))
                if matches!(self.written(data).as_bytes(), [b'0', b'0'..=b'9', ..]) =>
            {
                self.written(data).into()
            }
            Data::Scalar(scalar) => scalar.clone(),
            Data::List(items) => items.iter().map(|item| self.value(item)).collect(),
            Data::Map(map) => self.values(map).into(),
        }
    }

    pub fn values(self: &Arc<Self>, map: &IndexMap<String, Spanned<Data>>) -> serde_json::Map<String, Value> {
        map.iter().map(|(key, data)| (key.clone(), self.value(data))).collect()
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DataVisitor)
    }
}

struct DataVisitor;

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {
        $(fn $visit<E>(self, value: $type) -> Result<Data, E> { Ok(Data::Scalar(value.into())) })*
    };
}

impl<'de> Visitor<'de> for DataVisitor {
    type Value = Data;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    /// A long identifier, which no JSON number holds exactly.
    fn visit_u128<E>(self, digits: u128) -> Result<Data, E> {
        Ok(Data::Scalar(digits.to_string().into()))
    }

    fn visit_unit<E>(self) -> Result<Data, E> {
        Ok(Data::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Data, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(items)).map(Data::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Data, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(map)).map(Data::Map)
    }
}
