//! The built-in SQL and HTML templates, which a project's `templates/` adds to or overrides.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value};
use serde::Serialize;

use crate::db::{identifier, literal};
use crate::diagnostic::wording::number;
use crate::diagnostic::{Diagnostic, Place, Result, SourceFile, files_under, problem};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");

/// Instructions that one rendering of a user's template may run: about a second's worth.
pub const FUEL: u64 = 20_000_000;

/// Names and signs in one tag, and `elif`s in one template.
const MAX_CHAIN: u64 = 10_000;

pub struct Templates {
    jinja: Environment<'static>,
    files: Arc<BTreeMap<String, Arc<SourceFile>>>,
}

impl Templates {
    pub fn built_in() -> Self {
        Self::with(Vec::new())
    }

    pub fn of_project(root: &Path) -> Result<Self> {
        let names = files_under(root, "templates", &["sql", "html", "css", "js"])?;
        let own: Vec<_> = names.iter().map(|name| SourceFile::load(root, name)).collect::<Result<_>>()?;
        own.iter().try_for_each(|file| check_chains(&file.text, Some(file)))?;
        Ok(Self::with(own))
    }

    fn with(own: Vec<Arc<SourceFile>>) -> Self {
        let mut files = BTreeMap::new();
        let mut folders = vec![&BUILT_IN];
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            for file in folder.files() {
                let name = file.path().to_string_lossy().into_owned();
                let text = file.contents_utf8().expect("built-in templates are text");
                files.insert(name.clone(), SourceFile::new(format!("templates/{name}"), text));
            }
        }
        files.extend(own.into_iter().map(|file| (file.name["templates/".len()..].to_owned(), file)));
        let files = Arc::new(files);

        let mut jinja = Environment::new();
        let syntax =
            SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build();
        jinja.set_syntax(syntax.expect("the delimiters are the default ones"));
        jinja.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        jinja.set_fuel(Some(10 * FUEL));
        jinja.add_filter("identifier", identifier);
        jinja.add_filter("literal", |value: String| literal(&value));
        let sources = files.clone();
        jinja.set_loader(move |name| Ok(sources.get(name).map(|file| file.text.clone())));
        Self { jinja, files }
    }

    /// The names under a folder, such as `suffixes/`, without it.
    pub fn names_in<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = &'a str> {
        self.files.keys().filter_map(move |name| name.strip_prefix(folder))
    }

    pub fn file(&self, name: &str) -> &Arc<SourceFile> {
        &self.files[name]
    }

    pub fn render(&self, name: &str, context: impl Serialize) -> Result<String> {
        let template = self.jinja.get_template(name);
        template.and_then(|template| template.render(Serde(context))).map_err(|error| self.explain(&error))
    }

    /// Renders a template, and reads the variables that it sets.
    pub fn evaluate<const N: usize>(
        &self,
        name: &str,
        context: Value,
        variables: [&str; N],
    ) -> Result<(String, [Option<String>; N])> {
        let template = self.jinja.get_template(name).map_err(|error| self.explain(&error))?;
        let captured = template.render_captured(context).map_err(|error| self.explain(&error))?;
        let set = variables.map(|variable| captured.state().lookup(variable).map(|value| value.to_string()));
        Ok((captured.into_output(), set))
    }

    fn explain(&self, error: &minijinja::Error) -> Diagnostic {
        explain(error, &|name, range| {
            self.files.get(name).map(|file| range.map_or_else(|| file.whole(), |range| file.span(range)))
        })
    }
}

/// minijinja bounds its nesting, but compiles `a + b + …` and `elif` after `elif` by recursion, with no bound.
pub fn check_chains(text: &str, file: Option<&Arc<SourceFile>>) -> Result<()> {
    if text.len() as u64 <= MAX_CHAIN {
        return Ok(());
    }
    let (mut in_tag, mut branches) = (0, 0);
    for (token, span) in tokenize(text, false, SyntaxConfig::default()).map_while(Result::ok) {
        match token {
            Token::VariableStart | Token::BlockStart => in_tag = 0,
            Token::Ident("elif") => branches += 1,
            // A long list or dict of constants is flat.
            Token::Comma
            | Token::Colon
            | Token::Str(_)
            | Token::String(_)
            | Token::Int(_)
            | Token::Float(_) => {}
            _ => in_tag += 1,
        }
        if in_tag.max(branches) > MAX_CHAIN {
            let (whole, parts) =
                if branches > MAX_CHAIN { ("template", "`elif`s") } else { ("tag", "names and signs") };
            let mistake = problem!("this {whole} has more than {} {parts}", number(MAX_CHAIN))
                .help("use a loop, or a seed");
            let place = file.map(|file| file.span(span.start_offset as usize..span.end_offset as usize));
            return Err(place.iter().fold(mistake, Diagnostic::at));
        }
    }
    Ok(())
}

/// Finds the place of a range in the template of that name.
type Locate<'a> = dyn Fn(&str, Option<Range<usize>>) -> Option<Place> + 'a;

/// A Jinja error at the innermost place that it names.
pub fn explain(error: &minijinja::Error, locate: &Locate) -> Diagnostic {
    let cause = std::error::Error::source(error);
    let diagnostic = if let Some(ours) = cause.and_then(|cause| cause.downcast_ref::<Diagnostic>()) {
        ours.clone()
    } else if let Some(inner) = cause.and_then(|cause| cause.downcast_ref::<minijinja::Error>()) {
        explain(inner, locate)
    } else if error.kind() == ErrorKind::OutOfFuel || error.detail() == Some("recursion limit exceeded") {
        problem!("this template does not end").help("look for a loop or a recursion without a limit")
    } else {
        Diagnostic::new(
            error
                .detail()
                .map_or_else(|| error.kind().to_string(), |detail| format!("{}: {detail}", error.kind())),
        )
    };
    match error.name().and_then(|name| locate(name, error.range())) {
        Some(place) => diagnostic.at(&place),
        None => diagnostic,
    }
}

/// Carries a diagnostic through Jinja, which adds the place of the call.
impl From<Diagnostic> for minijinja::Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(ErrorKind::InvalidOperation, diagnostic.message().to_owned()).with_source(diagnostic)
    }
}
