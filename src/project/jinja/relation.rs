//! What `ref()`, `source()` and `this` are to a template.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Kwargs, Object, ObjectRepr, from_args};
use minijinja::{Error, ErrorKind, State, Value};

use crate::db::{Relation, identifier};

#[derive(Clone, Debug)]
pub struct RelationValue {
    pub node: String,
    pub relation: Relation,
    /// Known from a dbt profile. It is never printed, since a connection has only one.
    pub database: Option<String>,
    pub shows_schema: bool,
}

impl Object for RelationValue {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str()? {
            "database" => self.database.as_deref().map(Value::from),
            "schema" => Some(self.relation.schema.as_str().into()),
            "name" | "identifier" | "table" => Some(self.relation.name.as_str().into()),
            _ => None,
        }
    }

    fn call_method(self: &Arc<Self>, _: &mut State, method: &str, args: &[Value]) -> Result<Value, Error> {
        match method {
            "render" => Ok(Value::from_dyn_object(self.clone()).to_string().into()),
            "include" => {
                let (parts,): (Kwargs,) = from_args(args)?;
                parts.get::<Option<bool>>("database")?;
                let shows_schema = self.shows_schema && parts.get::<Option<bool>>("schema")?.unwrap_or(true);
                parts.assert_all_used()?;
                Ok(Value::from_object(Self { shows_schema, ..Self::clone(self) }))
            }
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shows_schema {
            fmt::Display::fmt(&self.relation, f)
        } else {
            f.write_str(&identifier(&self.relation.name))
        }
    }
}
