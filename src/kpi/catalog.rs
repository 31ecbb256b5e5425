//! The catalog: each KPI's formula, checked and put in dependency order.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use sqlparser::ast::{Expr, visit_expressions};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};
use tokio_postgres::Client;
use tokio_postgres::types::Json;

use super::formulas::Formulas;
use crate::diagnostic::wording::{count, number, quoted};
use crate::diagnostic::{Diagnostic, Place, Result, problem};
use crate::expr::{parse_expression, word};
use crate::project::{Group, Kind, Node, Project, dependency_order};
use crate::tabular::parse_flag;

const MAX_KPIS: usize = 5000;
const MAX_LEVELS: usize = 100;
/// Formulas are followed by recursion, here and in the database.
const MAX_TOKENS: usize = 2000;
const MISTAKES_SHOWN: usize = 30;

/// A row's cells as text, by column name in lower case.
type Fields = HashMap<String, Option<String>>;

pub struct Kpi {
    pub name: Option<String>,
    pub text: String,
    pub formula: Expr,
    /// The inputs and the KPIs that the formula names.
    pub uses: IndexSet<String>,
    pub is_adjustable: bool,
}

pub struct Catalog {
    /// By id, as they are listed.
    pub kpis: IndexMap<String, Kpi>,
    /// Their positions, each after those that it uses.
    pub order: Vec<usize>,
}

/// Each mistake, with its KPI.
#[derive(Default)]
struct Findings(Vec<(Option<String>, Diagnostic)>);

impl Catalog {
    /// Selects a table's rows as [`Fields`].
    pub(super) fn rows_sql(node: &Node) -> String {
        format!(
            "select row_number() over () as position, (select jsonb_object_agg(lower(trim(key)), value) from jsonb_each_text(to_jsonb(cube_row.*))) as fields
             from {} as cube_row limit {}",
            node.relation,
            MAX_KPIS + 1
        )
    }

    /// Straight from its table. Every name that is not a KPI is taken for an input.
    pub async fn of_table(node: &Node, project: &Project, client: &Client) -> Result<Self> {
        Self::read(&format!("({}) as catalog", Self::rows_sql(node)), None, node, project, client).await
    }

    /// Likewise, if it is a seed.
    pub fn of_seed(node: &Node, project: &Project) -> Option<Result<Self>> {
        let rows = seed_rows(node, project)?;
        Some(rows.and_then(|rows| {
            Self::new(rows.into_iter().map(|(fields, _)| fields).collect(), None, node, project)
        }))
    }

    /// `rows` is a relation like that of [`Self::rows_sql`].
    pub(super) async fn read(
        rows: &str,
        inputs: Option<&HashSet<String>>,
        node: &Node,
        project: &Project,
        client: &Client,
    ) -> Result<Self> {
        let rows = client.query_typed(&format!("select fields from {rows} order by position"), &[]).await?;
        Self::new(rows.iter().map(|row| row.get::<_, Json<Fields>>(0).0).collect(), inputs, node, project)
    }

    fn new(
        rows: Vec<Fields>,
        inputs: Option<&HashSet<String>>,
        node: &Node,
        project: &Project,
    ) -> Result<Self> {
        let whole = |mistake: Diagnostic| Err(mistake.at(&node.place));
        let Some(first) = rows.first() else {
            return whole(problem!("the catalog `{}` has no KPIs", node.name));
        };
        if rows.len() > MAX_KPIS {
            return whole(problem!(
                "the catalog `{}` has more than {} KPIs",
                node.name,
                number(MAX_KPIS as u64)
            ));
        }
        if let Some(column) =
            ["kpi_id", "formula_expr"].into_iter().find(|column| !first.contains_key(*column))
        {
            return whole(
                problem!("the catalog `{}` has no column `{column}`", node.name)
                    .note(format!("it has {}", quoted(first.keys().sorted()))),
            );
        }
        let (mut kpis, mut findings, mut ids) = (IndexMap::new(), Findings::default(), IndexSet::new());
        for fields in &rows {
            let Some(id) = text(fields, "kpi_id") else {
                let formula = text(fields, "formula_expr").unwrap_or_default();
                findings.0.push((None, problem!("the row with the formula `{formula:.60}` has no `kpi_id`")));
                continue;
            };
            let is_new = ids.insert(id);
            let kpi = if is_new { Kpi::read(fields) } else { Err(problem!("it is in the catalog twice")) };
            match kpi {
                Ok(kpi) => drop(kpis.insert(id.to_owned(), kpi)),
                Err(mistake) => findings.add(id, mistake),
            }
        }
        for ((id, kpi), inputs) in kpis.iter().cartesian_product(inputs) {
            if inputs.contains(id) {
                findings.add(id, problem!("an input has the same id").help("rename one of the two"));
            }
            let unknown =
                kpi.uses.iter().filter(|name| !ids.contains(name.as_str()) && !inputs.contains(*name));
            for name in unknown {
                let mut mistake = problem!("its formula uses `{name}`, which is neither a KPI nor an input");
                if findings.0.len() < MISTAKES_SHOWN {
                    mistake = mistake.suggest(
                        name,
                        ids.iter()
                            .copied()
                            .filter(|other| other != id)
                            .chain(inputs.iter().map(String::as_str).sorted()),
                    );
                }
                findings.add(id, mistake);
            }
        }
        let order = order(&kpis, &mut findings);
        findings.check(node, project).map(|()| Self { kpis, order })
    }
}

fn text<'a>(fields: &'a Fields, column: &str) -> Option<&'a str> {
    fields.get(column)?.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

impl Kpi {
    fn read(fields: &Fields) -> Result<Self> {
        let written = text(fields, "formula_expr").ok_or_else(|| problem!("it has no formula"))?;
        // Word processors turn a minus into a dash.
        let formula = parse(&written.replace(['–', '−'], "-").replace('×', "*").replace('÷', "/"))?;
        Formulas::check(&formula)?;
        let mut uses = IndexSet::new();
        _ = visit_expressions(&formula, |expr| {
            uses.extend(word(expr).map(String::from));
            ControlFlow::<()>::Continue(())
        });
        if fields.contains_key("depends_on") {
            // An array in a table comes as `["a", "b"]`.
            let listed = text(fields, "depends_on").unwrap_or_default().split([',', ';', '|']);
            let listed =
                listed.map(|name| name.trim_matches(|c: char| c.is_whitespace() || "[]{}\"".contains(c)));
            let listed: IndexSet<_> = listed.filter(|name| !name.is_empty()).map(String::from).collect();
            let fault = (uses
                .difference(&listed)
                .next()
                .map(|name| format!("its formula uses `{name}`, which `depends_on` lacks")))
            .or(listed
                .difference(&uses)
                .next()
                .map(|name| format!("its `depends_on` has `{name}`, which the formula does not use")));
            if let Some(fault) = fault {
                return Err(Diagnostic::new(fault)
                    .help(format!("if the formula is right, write `{}`", uses.iter().format(","))));
            }
        }
        let flag = text(fields, "is_adjustable").map(|flag| {
            parse_flag(flag)
                .ok_or_else(|| problem!("its `is_adjustable` is `{flag}`").help("write true or false"))
        });
        let name = text(fields, "kpi_name").map(String::from);
        Ok(Self {
            name,
            text: written.to_owned(),
            formula,
            uses,
            is_adjustable: flag.transpose()?.unwrap_or(false),
        })
    }
}

fn parse(text: &str) -> Result<Expr> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize().unwrap_or_default();
    // `A --B` would be `A`, and `B.C` would be `C`.
    let is_comment = |token: &Token| {
        matches!(
            token,
            Token::Whitespace(Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_))
        )
    };
    if tokens.iter().any(is_comment) {
        return Err(problem!("a formula cannot hold a comment").help("write two minus signs as `- -`"));
    }
    if tokens.contains(&Token::Period) {
        return Err(problem!("a name in its formula has a `.`").help("put such an id in double quotes"));
    }
    if tokens.iter().filter(|token| !matches!(token, Token::Whitespace(_))).count() > MAX_TOKENS {
        return Err(problem!(
            "its formula has more than {} names, numbers and signs",
            number(MAX_TOKENS as u64)
        )
        .help("split it into several KPIs"));
    }
    parse_expression(text)
}

fn order(kpis: &IndexMap<String, Kpi>, findings: &mut Findings) -> Vec<usize> {
    let used = |position: usize| kpis[position].uses.iter().filter_map(|name| kpis.get_index_of(name));
    let id = |position: usize| kpis.get_index(position).expect("it is a position").0;
    let (mut order, mut levels) = (Vec::new(), vec![0; kpis.len()]);
    for Group { first, circle } in dependency_order(kpis.len(), used) {
        if let Some(circle) = circle {
            let circle = circle.into_iter().map(id).join(" -> ");
            findings.add(id(first), problem!("formulas go in a circle: {} -> {circle}", id(first)));
        }
        levels[first] = 1 + used(first).map(|other| levels[other]).max().unwrap_or(0);
        if levels[first] == MAX_LEVELS + 1 {
            findings.add(
                id(first),
                problem!("it is more than {MAX_LEVELS} levels of formulas away from the inputs"),
            );
        }
        order.push(first);
    }
    order
}

/// Each row, with its line.
fn seed_rows(node: &Node, project: &Project) -> Option<Result<Vec<(Fields, u64)>>> {
    let read = || {
        let (mut table, mut rows) = (project.seed(node).source.open()?, Vec::new());
        let columns = table.header.iter().map(|name| name.to_lowercase()).collect_vec();
        while let Some(record) = table.next_record()?.filter(|_| rows.len() <= MAX_KPIS) {
            let cells = (0..columns.len()).map(|column| record.cell(column).map(String::from));
            rows.push((columns.iter().cloned().zip(cells).collect(), record.line));
        }
        Ok(rows)
    };
    matches!(node.kind, Kind::Seed).then(read)
}

impl Findings {
    fn add(&mut self, id: &str, mistake: Diagnostic) {
        self.0.push((Some(id.to_owned()), mistake));
    }

    fn check(self, node: &Node, project: &Project) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let rows = seed_rows(node, project).and_then(Result::ok).unwrap_or_default();
        let placed = self.0.iter().take(MISTAKES_SHOWN).map(|(id, mistake)| {
            let line = rows.iter().rfind(|(fields, _)| text(fields, "kpi_id") == id.as_deref());
            let mistake = id.iter().fold(mistake.clone(), |mistake, id| mistake.about(&format!("`{id}`")));
            line.into_iter().fold(mistake, |mistake, (_, line)| mistake.at(&Place::line(node.path(), *line)))
        });
        Err(match placed.exactly_one() {
            Ok(only) => only.at(&node.place),
            Err(several) => {
                let all = problem!("the catalog `{}` has {}", node.name, count(self.0.len(), "mistake"))
                    .at(&node.place);
                several.fold(all, |all, mistake| all.note(mistake.to_string()))
            }
        })
    }
}
