//! `cube init`: a working project for the user's own facts.

mod from_dbt;
mod survey;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;
use serde_json::json;

use self::survey::Survey;
use super::{Global, print};
use crate::db::{Database, Relation};
use crate::diagnostic::{Context, Mistakes, Result, problem};
use crate::expr::CellColumn;
use crate::metrics::MAX_DIMENSIONS;
use crate::runner::Stop;
use crate::tabular::csv_cell;
use crate::templates::Templates;

/// The nodes that every new project has.
const TAKEN: [&str; 4] = ["stage1", "stage2", "metrics_daily", "overview"];

#[derive(Args)]
pub struct Init {
    /// The folder to write the project in
    dir: PathBuf,
    /// A CSV file, which is copied in as a seed, or a table in the database of --database-url
    #[arg(
        long,
        value_name = "FILE_OR_TABLE",
        required_unless_present = "from_dbt",
        default_value = "",
        hide_default_value = true
    )]
    from: String,
    /// The column that dates each fact
    #[arg(
        long,
        value_name = "COLUMN",
        required_unless_present = "from_dbt",
        default_value = "",
        hide_default_value = true
    )]
    date: String,
    /// The columns to slice by
    #[arg(long, value_delimiter = ',', required_unless_present = "from_dbt", value_name = "A,B")]
    dimensions: Vec<String>,
    /// The columns to add up
    #[arg(long, value_delimiter = ',', required_unless_present = "from_dbt", value_name = "X,Y")]
    measures: Vec<String>,
    /// A dbt project's target/manifest.json, whose relations become the sources
    #[arg(long, value_name = "MANIFEST", conflicts_with_all = ["from", "date", "dimensions", "measures"])]
    from_dbt: Option<PathBuf>,
}

impl Init {
    pub async fn execute(mut self, global: &Global) -> Result<(), Stop> {
        if let Some(manifest) = &self.from_dbt {
            let files = from_dbt::context(manifest, global.schema.as_deref())
                .and_then(|context| self.render("init_dbt/", &context));
            write_new(&files.map_err(Mistakes::from)?, None)?;
            print(format_args!(
                "Wrote a project in {}. Add models on the sources in its models/sources.yml.",
                self.dir.display()
            ));
            return Ok(());
        }
        for names in [&mut self.dimensions, &mut self.measures] {
            *names = names.iter().map(|name| name.trim().to_owned()).unique().collect();
        }
        if self.dimensions.len() > MAX_DIMENSIONS {
            return Err(
                Mistakes::from(problem!("a cube can have at most {MAX_DIMENSIONS} dimensions")).into()
            );
        }
        let file = Path::new(&self.from);
        let is_file = file.is_file() || self.from.contains('/') || self.from.to_lowercase().ends_with(".csv");
        let (survey, table) = if is_file {
            (Survey::of_file(&self), None)
        } else {
            let note = format!("there is no file `{}`, so it is taken for a table", self.from);
            let server = global.external().map_err(|mistakes| mistakes.noting(&note))?;
            let table = Relation::parse(&self.from, global.schema.as_deref().unwrap_or("public"));
            (
                Survey::of_table(
                    &self,
                    &table,
                    &Database::open(server, "UTC", jiff::SignedDuration::from_mins(1)).await?,
                )
                .await,
                Some(table),
            )
        };
        let files =
            survey.and_then(|survey| self.files(&survey, table.as_ref(), global)).map_err(Mistakes::from)?;
        let seed = table.is_none().then(|| self.dir.join(format!("seeds/{}.csv", self.seed_name())));
        let seed = seed.filter(|seed| seed.canonicalize().ok() != file.canonicalize().ok());
        write_new(&files, seed.as_ref())?;
        seed.map(|seed| write(&seed, |seed| fs::copy(file, seed).map(drop))).transpose()?;
        let url = if table.is_some() { ", with the same --database-url or CUBE_DATABASE_URL" } else { "" };
        print(format_args!(
            "Wrote a project in {}. Build it with `cube run` in that folder{url}.",
            self.dir.display()
        ));
        Ok(())
    }

    fn seed_name(&self) -> String {
        let stem = Path::new(&self.from).file_stem().unwrap_or_default().to_string_lossy();
        word(&stem, "facts", |name| TAKEN.contains(&name))
    }

    fn files(
        &self,
        survey: &Survey,
        table: Option<&Relation>,
        global: &Global,
    ) -> Result<Vec<(PathBuf, String)>> {
        let mut keys: Vec<String> = Vec::new();
        for column in &self.measures {
            // `sales_ytd` beside `sales` would read as that key's suffix.
            let is_taken = |key: &str| {
                CellColumn::named(key).is_some()
                    || keys.iter().any(|other| other == key)
                    || self.is_suffixed(key)
            };
            keys.push(word(column, "total", is_taken));
        }
        let measures =
            self.measures.iter().zip(&keys).map(|(column, key)| json!({ "column": column, "key": key }));
        let name = std::path::absolute(&self.dir)
            .ok()
            .and_then(|dir| Some(dir.file_name()?.to_string_lossy().into_owned()));
        let context = json!({
            "name": name.unwrap_or_else(|| self.seed_name()),
            "schema": global.schema,
            "source": table,
            "table": table.map_or_else(|| self.seed_name(), |table| table.name.clone()),
            "date": self.date,
            "dimensions": self.dimensions,
            "measures": measures.collect_vec(),
            "keys": keys,
            "key_floor": survey.keys_with_rows(),
        });
        let mut files = self.render("init/", &context)?;
        files.push((self.dir.join("dim_cube_config.csv"), self.cube_list()));
        Ok(files)
    }

    /// The built-in templates in a folder, as the files of the project.
    fn render(&self, folder: &str, context: &serde_json::Value) -> Result<Vec<(PathBuf, String)>> {
        let templates = Templates::built_in();
        let render =
            |name: &str| Ok((self.dir.join(name), templates.render(&format!("{folder}{name}"), context)?));
        let mut files: Vec<_> = templates.names_in(folder).map(render).collect::<Result<_>>()?;
        if !self.dir.join(".gitignore").exists() {
            files.push((self.dir.join(".gitignore"), "/target\n/.cube\n".to_owned()));
        }
        Ok(files)
    }

    fn is_suffixed(&self, key: &str) -> bool {
        let rest = |other: &String| {
            key.strip_prefix(&word(other, "total", |_| false))?.strip_prefix('_').map(String::from)
        };
        self.measures
            .iter()
            .filter_map(rest)
            .any(|rest| crate::metrics::Suffix::find(&rest, &Templates::built_in()).is_some())
    }

    fn cube_list(&self) -> String {
        let rows = self
            .dimensions
            .iter()
            .map(|name| csv_cell(name))
            .map(|name| format!("{name},{name},true,false,,,,\n"));
        let header = "dimension_name,dimension_column,include_in_cube,is_required,parent,filter_values,exclude_values,max_cardinality\n";
        [header.to_owned()].into_iter().chain(rows).collect()
    }
}

/// `Net Sales (€)` as `net_sales`, with `filler` put in front until the name will do.
fn word(text: &str, filler: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name =
        text.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).join("_");
    while !name.starts_with(char::is_alphabetic) || is_taken(&name) {
        name = format!("{filler}_{name}").trim_end_matches('_').to_owned();
    }
    name
}

/// Writes nothing if one of the files, or the seed that is to follow, exists.
fn write_new(files: &[(PathBuf, String)], seed: Option<&PathBuf>) -> Result<(), Stop> {
    if let Some(taken) = files.iter().map(|(path, _)| path).chain(seed).find(|path| path.exists()) {
        return Err(Mistakes::from(
            problem!("{} exists already", taken.display()).help("choose an empty folder"),
        )
        .into());
    }
    for (path, text) in files {
        write(path, |path| fs::write(path, text))?;
    }
    Ok(())
}

fn write(path: &Path, write: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    let folder = path.parent().expect("a path in the project");
    fs::create_dir_all(folder)
        .and_then(|()| write(path))
        .context(format_args!("cannot write {}", path.display()))
}
