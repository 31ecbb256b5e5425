//! What `ref()`, `source()` and `this` are to a template.

use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Object, ObjectRepr};

use crate::db::Relation;

#[derive(Debug)]
pub struct RelationValue {
    pub node: String,
    pub relation: Relation,
}

impl Object for RelationValue {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str()? {
            "schema" => Some(self.relation.schema.as_str().into()),
            "name" | "identifier" | "table" => Some(self.relation.name.as_str().into()),
            _ => None,
        }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.relation, f)
    }
}
