//! Makes the macros under `macros/` callable from any template, without an import.

use std::collections::HashMap;
use std::sync::Arc;

use minijinja::value::Object;
use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::Rendering;
use crate::diagnostic::{Mistakes, SourceFile, problem};
use crate::templates::explain;

/// Each call takes far more of the machine's stack than a step inside one template does.
const MAX_DEPTH: usize = 40;

#[derive(Debug)]
struct Macro {
    file: String,
    name: String,
}

/// How many macro calls enclose a state.
struct Depth(usize);

impl Object for Macro {
    fn call(self: &Arc<Self>, state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
        let depth = state.get_extension::<Depth>().map_or(0, |depth| depth.0) + 1;
        if depth > MAX_DEPTH {
            return Err(Error::from(ErrorKind::OutOfFuel));
        }
        let template = state.env().get_template(&self.file)?;
        let mut module = template.render_captured(Rendering::of(state).context())?;
        let (output, used) = module.with_state_mut(|inner| {
            inner.get_or_insert_extension(Depth(depth));
            (inner.call_macro(&self.name, arguments), inner.fuel_levels().map_or(0, |(used, _)| used))
        });
        state.consume_fuel(used)?;
        output.map(Value::from)
    }
}

pub fn register(environment: &mut Environment, files: &[Arc<SourceFile>]) -> Result<(), Mistakes> {
    let (mut homes, mut mistakes) = (HashMap::new(), Mistakes::default());
    for file in files {
        let names = environment.add_template_owned(file.name.clone(), file.text.clone()).and_then(|()| {
            let module = environment.get_template(&file.name)?.render_captured(())?;
            Ok(module.state().exports().into_iter().map(String::from).collect::<Vec<_>>())
        });
        for name in
            mistakes.keep(names.map_err(|error| explain(&error, &|_| Some(file.clone())))).unwrap_or_default()
        {
            if let Some(first) = homes.insert(name.clone(), &file.name) {
                mistakes
                    .push(problem!("the macro `{name}` is also in {first}").at(&file.whole().find(&name)));
            }
            environment.add_global(name.clone(), Value::from_object(Macro { file: file.name.clone(), name }));
        }
    }
    mistakes.check()
}
