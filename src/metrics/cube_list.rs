//! `dim_cube_config.csv`: which dimensions are cubed, and which facts count.

use std::path::Path;

use bigdecimal::BigDecimal;
use itertools::Itertools;
use num_traits::ToPrimitive;

use super::address::{Member, from_label, label};
use crate::db::check_name;
use crate::diagnostic::{Mistakes, Place, Result, problem};
use crate::tabular::{Mark, Source, parse_flag, parse_number};

const COLUMNS: [&str; 12] = [
    "dimension_name",
    "dimension_column",
    "dimension_order",
    "include_in_cube",
    "is_required",
    "parent",
    "filter_values",
    "exclude_values",
    "max_cardinality",
    "active",
    "config_name",
    "description",
];

#[derive(Clone, Debug, Default)]
pub struct CubeList {
    pub file: String,
    pub slots: Vec<Dimension>,
    pub filters: Vec<Filter>,
    /// The name and the column of every active row, in the cube or not.
    pub columns: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Dimension {
    pub name: String,
    pub column: String,
    pub is_required: bool,
    /// The slot of the nearest ancestor that has one.
    pub parent: Option<usize>,
    pub max_cardinality: Option<usize>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub struct Filter {
    pub name: String,
    pub column: String,
    /// Whether the members are the ones to keep, or the ones to leave out.
    pub keep: bool,
    pub members: Vec<Member>,
    pub place: Place,
}

impl Filter {
    pub fn describe(&self) -> String {
        let members = self.members.iter().map(label);
        if self.keep {
            format!("{} is {}", self.name, members.format(" or "))
        } else {
            format!("{} is not {}", self.name, members.format(" nor "))
        }
    }
}

/// One line of the file, by column name.
struct Row {
    cells: Vec<(&'static str, String)>,
    place: Place,
}

impl Row {
    fn text(&self, column: &str) -> Option<&str> {
        self.cells
            .iter()
            .find(|(name, cell)| *name == column && !cell.is_empty())
            .map(|(_, cell)| cell.as_str())
    }

    fn name(&self) -> &str {
        self.text("dimension_name").unwrap_or_default()
    }

    fn required(&self, column: &str) -> Result<String> {
        let empty =
            || problem!("`{column}` is empty").at(&self.place).help("fill it in, or set `active` to false");
        self.text(column).map(String::from).ok_or_else(empty)
    }

    fn parse<T>(&self, column: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let wrong = |cell| problem!("`{column}` is `{cell}`").at(&self.place).help(format!("write {wanted}"));
        self.text(column).map(|cell| parse(cell).ok_or_else(|| wrong(cell))).transpose()
    }

    fn flag(&self, column: &str, default: bool) -> Result<bool> {
        Ok(self.parse(column, "true or false", parse_flag)?.unwrap_or(default))
    }

    fn number(&self, column: &str) -> Result<Option<usize>> {
        self.parse(column, "a whole number", |cell| {
            // Of `1,000` and `1.000`, only the reading as thousands is likely to be meant.
            let read = Mark::BOTH.into_iter().filter_map(|mark| Some(parse_number(cell, mark)?.value()));
            read.filter(BigDecimal::is_integer).max()?.to_usize()
        })
    }

    fn column(&self) -> Result<String> {
        let column = self.required("dimension_column")?;
        check_name(&column).map(|()| column).map_err(|mistake| mistake.at(&self.place))
    }

    fn filters(&self) -> Result<Vec<Filter>> {
        let lists = [("filter_values", true), ("exclude_values", false)];
        let lists = lists.into_iter().filter_map(|(column, keep)| Some((self.text(column)?, keep)));
        let filters = lists.map(|(list, keep)| {
            let members =
                list.split('|').map(str::trim).filter(|text| !text.is_empty()).map(from_label).collect();
            let (name, column) = (self.required("dimension_name")?, self.column()?);
            Ok(Filter { name, column, keep, members, place: self.place.clone() })
        });
        filters.collect()
    }

    /// The names of the parent, its parent and so on.
    fn ancestors<'a>(&'a self, rows: &'a [Self]) -> Result<Vec<&'a str>> {
        let (mut row, mut line) = (self, vec![self.name()]);
        while let Some(parent) = row.text("parent") {
            if line.contains(&parent) {
                return Err(
                    problem!("`parent` goes in a circle: {} -> {parent}", line.join(" -> ")).at(&self.place)
                );
            }
            let unknown = problem!("no dimension `{parent}`")
                .at(&row.place)
                .suggest(parent, rows.iter().map(Self::name));
            row = rows.iter().find(|row| row.name() == parent).ok_or(unknown)?;
            line.push(parent);
        }
        Ok(line.split_off(1))
    }
}

impl CubeList {
    pub fn read(root: &Path, file: &str) -> Result<Self, Mistakes> {
        let mut mistakes = Mistakes::default();
        let rows = read_rows(root, file)?;
        let (mut names, mut in_cube, mut filters, mut columns) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (position, row) in rows.iter().enumerate() {
            mistakes.keep((|| {
                if !row.flag("active", true)? {
                    return Ok(());
                }
                let name = row.required("dimension_name")?;
                if name.contains(':') || names.contains(&name) {
                    let help = "give each dimension a name of its own, without `:`";
                    return Err(problem!("`{name}` cannot name this dimension").at(&row.place).help(help));
                }
                columns.extend(row.column().ok().map(|column| (name.clone(), column)));
                names.push(name);
                filters.extend(row.filters()?);
                if row.flag("include_in_cube", true)? {
                    in_cube.push((row.number("dimension_order")?, position, row));
                }
                Ok(())
            })());
        }
        in_cube.sort_by_key(|&(order, position, _)| (order.unwrap_or(position + 1), order.is_none()));
        for ((order, _, first), (next, _, second)) in in_cube.iter().tuple_windows() {
            if order.is_some() && order == next {
                let mistake =
                    problem!("`{}` has the same `dimension_order` as `{}`", second.name(), first.name());
                mistakes.push(mistake.at(&second.place).help("give each dimension its own position"));
            }
        }
        let slot = |name: &str| in_cube.iter().position(|(_, _, row)| row.name() == name);
        let dimension = |row: &Row| -> Result<Dimension> {
            Ok(Dimension {
                name: row.name().to_owned(),
                column: row.column()?,
                is_required: row.flag("is_required", false)?,
                parent: row.ancestors(&rows)?.into_iter().find_map(slot),
                max_cardinality: row.number("max_cardinality")?,
                place: row.place.clone(),
            })
        };
        let slots = in_cube.iter().filter_map(|(_, _, row)| mistakes.keep(dimension(row))).collect();
        mistakes.check()?;
        Ok(Self { file: file.to_owned(), slots, filters, columns })
    }

    pub fn names(&self) -> Vec<String> {
        self.slots.iter().map(|dimension| dimension.name.clone()).collect()
    }
}

fn read_rows(root: &Path, file: &str) -> Result<Vec<Row>> {
    let mut table = Source::new(root, file).open()?;
    let known = |name: &String| {
        let found = COLUMNS.into_iter().find(|known| known == name);
        found.ok_or_else(|| table.mistake(problem!("unknown column `{name}`").suggest(name, COLUMNS)))
    };
    let columns: Vec<_> = table.header.iter().map(known).try_collect()?;
    if let Some(missing) = COLUMNS[..2].iter().find(|needed| !columns.contains(needed)) {
        return Err(table.mistake(problem!("the column `{missing}` is missing").help("add it to the header")));
    }
    let mut rows = Vec::new();
    while let Some(record) = table.next_record()? {
        let cell = |index| record.cell(index).unwrap_or("").trim().to_owned();
        let cells = columns.iter().enumerate().map(|(index, &name)| (name, cell(index))).collect();
        rows.push(Row { cells, place: Place::line(file, record.line) });
    }
    Ok(rows)
}
