//! Lists and dicts that change in place, as Python's do.

use std::sync::{Arc, Mutex, MutexGuard};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Kwargs, Object, ObjectRepr, Tuple, ValueKind, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use crate::diagnostic::problem;

/// Deeper than any real data, and shallow enough to print without running out of stack.
const MAX_NESTING: usize = 64;

#[derive(Debug)]
struct List(Mutex<Vec<Value>>);

#[derive(Debug)]
struct Dict(Mutex<IndexMap<Value, Value>>);

pub fn register(environment: &mut Environment) {
    environment.add_function("_literal", |value: Value| copy(&value));
    environment.add_function("_assigned", |value: Value| {
        let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
            && value.downcast_object_ref::<List>().is_none()
            && value.downcast_object_ref::<Tuple>().is_none();
        if is_list { copy(&value) } else { Ok(value) }
    });
    environment.add_function("dict", |from: Option<Value>, more: Kwargs| {
        entries(&[from.unwrap_or_default(), more.into()]).map(dict)
    });
}

/// Data from YAML, which templates may change as they may their own.
pub fn from_json(value: &serde_json::Value) -> Value {
    match value {
        serde_json::Value::Array(items) => list(items.iter().map(from_json).collect()),
        serde_json::Value::Object(map) => {
            dict(map.iter().map(|(key, value)| (key.as_str().into(), from_json(value))).collect())
        }
        scalar => minijinja::value::Serde(scalar).into(),
    }
}

fn list(items: Vec<Value>) -> Value {
    Value::from_object(List(items.into()))
}

fn dict(entries: IndexMap<Value, Value>) -> Value {
    Value::from_object(Dict(entries.into()))
}

fn copy(value: &Value) -> Result<Value, Error> {
    if value.kind() == ValueKind::Map {
        entries(std::slice::from_ref(value)).map(dict)
    } else {
        Ok(list(value.try_iter()?.collect()))
    }
}

/// The entries of dicts, keyword arguments and lists of pairs.
fn entries(sources: &[Value]) -> Result<IndexMap<Value, Value>, Error> {
    let mut entries = IndexMap::new();
    for source in sources.iter().filter(|source| !source.is_undefined()) {
        for item in source.try_iter()? {
            match source.kind() {
                ValueKind::Map => entries.insert(item.clone(), source.get_item(&item)?),
                _ => entries.insert(item.get_item_by_index(0)?, item.get_item_by_index(1)?),
            };
        }
    }
    Ok(entries)
}

/// Charges for what is stored, and refuses a container that would hold itself.
fn admit(state: &State, value: &Value, container: *const (), depth: usize) -> Result<(), Error> {
    state.consume_fuel(1)?;
    let address = (value.downcast_object_ref::<List>().map(|list| std::ptr::from_ref(list).cast()))
        .or(value.downcast_object_ref::<Dict>().map(|dict| std::ptr::from_ref(dict).cast()));
    if address == Some(container) || depth > MAX_NESTING {
        return Err(problem!("this list or dict would nest without end")
            .help("store a `.copy()` of it")
            .into());
    }
    let inner = match value.kind() {
        ValueKind::Map => entries(std::slice::from_ref(value))?.into_values().collect(),
        ValueKind::Seq => value.try_iter()?.collect(),
        _ => Vec::new(),
    };
    inner.iter().try_for_each(|item| admit(state, item, container, depth + 1))
}

fn locked<T>(contents: &Mutex<T>) -> MutexGuard<'_, T> {
    contents.lock().expect("no holder panics")
}

impl List {
    fn position(&self, item: &Value) -> Result<usize, Error> {
        let items = locked(&self.0).clone();
        let missing = || problem!("`{item}` is not in the list").help("test for it first, with `in`");
        Ok(items.iter().position(|other| other == item).ok_or_else(missing)?)
    }

    /// A negative index counts from the end.
    fn index(&self, index: isize) -> usize {
        usize::try_from(index).unwrap_or_else(|_| locked(&self.0).len().saturating_add_signed(index))
    }
}

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        locked(&self.0).get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(locked(&self.0).len())
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        let admit = |item: &Value| admit(state, item, Arc::as_ptr(self).cast(), 0);
        match (method, args) {
            ("append", [item]) => admit(item).map(|()| locked(&self.0).push(item.clone()))?,
            ("extend", [items]) => {
                let items: Vec<_> = items.try_iter()?.collect();
                items.iter().try_for_each(admit)?;
                locked(&self.0).extend(items);
            }
            ("insert", [index, item]) => {
                let index = self.index(index.clone().try_into()?).min(locked(&self.0).len());
                admit(item).map(|()| locked(&self.0).insert(index, item.clone()))?;
            }
            ("remove", [item]) => self.position(item).map(|index| _ = locked(&self.0).remove(index))?,
            ("index", [item]) => return self.position(item).map(Value::from),
            ("pop", _) => {
                let (index,): (Option<isize>,) = from_args(args)?;
                let (index, mut items) = (self.index(index.unwrap_or(-1)), locked(&self.0));
                let missing =
                    || problem!("the list has no item {index}").help("test its length first").into();
                return (index < items.len()).then(|| items.remove(index)).ok_or_else(missing);
            }
            ("sort", []) => {
                let mut items = locked(&self.0).clone();
                items.sort();
                *locked(&self.0) = items;
            }
            ("reverse", []) => locked(&self.0).reverse(),
            ("clear", []) => locked(&self.0).clear(),
            ("copy", []) => return Ok(list(locked(&self.0).clone())),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        }
        Ok(().into())
    }
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        locked(&self.0).get(key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(locked(&self.0).keys().cloned().collect())
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        let admit = |item: &Value| admit(state, item, Arc::as_ptr(self).cast(), 0);
        match (method, args) {
            ("update", _) => {
                let entries = entries(args)?;
                entries.values().try_for_each(admit)?;
                locked(&self.0).extend(entries);
            }
            ("setdefault", [key, default]) => {
                admit(default)?;
                return Ok(locked(&self.0).entry(key.clone()).or_insert_with(|| default.clone()).clone());
            }
            ("pop", [key, default @ ..]) => {
                let removed = locked(&self.0).shift_remove(key).or(default.first().cloned());
                return removed
                    .ok_or_else(|| problem!("the dict has no `{key}`").help("give a default").into());
            }
            ("clear", []) => locked(&self.0).clear(),
            ("copy", []) => return Ok(dict(locked(&self.0).clone())),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        }
        Ok(().into())
    }
}
