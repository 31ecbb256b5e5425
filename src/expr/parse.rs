//! The formula compiler: SQL expressions in, graph nodes out.

use std::ops::ControlFlow;

use bigdecimal::BigDecimal;
use sqlparser::ast::{
    BinaryOperator, CastKind, CeilFloorKind, DataType, DateTimeField, ExactNumberInfo, Expr, Function,
    FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query, UnaryOperator, Value, VisitMut,
    VisitorMut,
};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Comparison, Fold, Graph, Node, NodeId, Op, Rounding, refuse_python, size};
use crate::calendar::{Period, Span, Step};
use crate::diagnostic::{Context, Diagnostic, Result, problem};

/// The most decimal places of a constant or a `round`.
const MAX_PLACES: i64 = 1000;

/// What the names in a formula mean.
pub trait Scope {
    fn graph(&mut self) -> &mut Graph;

    /// The period that one value covers.
    fn grain(&self) -> Period;

    fn name(&mut self, name: &str) -> Result<NodeId>;

    /// Fails if formulas here are held to arithmetic, comparisons and the functions that both engines have.
    fn allow_more(&self, _: &dyn std::fmt::Display) -> Result<()> {
        Ok(())
    }

    /// The value over all the facts in a window.
    fn over(&mut self, of: NodeId, span: Span) -> Result<NodeId>;

    /// Keeps a window over `like` from reaching past the end of its table.
    fn only_where_known(&mut self, value: NodeId, like: NodeId) -> NodeId;
}

pub fn parse_expression(text: &str) -> Result<Expr> {
    size::check_length(text)?;
    let parse = || {
        let mut parser = Parser::new(&PostgreSqlDialect {}).try_with_sql(text)?;
        let expr = parser.parse_expr()?;
        parser.expect_token(&Token::EOF).map(|_| expr)
    };
    let parsed = parse();
    parsed.as_ref().err().and_then(size::too_deep).map_or(Ok(()), Err)?;
    parsed
        .context("this is not a SQL expression")
        .map_err(|mistake| refuse_python(text).err().unwrap_or(mistake))
}

/// The call that a suffix template's `at`, `over` and the others are rendered as.
pub fn primitive(name: &str, of: &str, words: &[&str]) -> String {
    let words: String =
        words.iter().map(|word| format!(", {}", Value::SingleQuotedString((*word).into()))).collect();
    format!("cube_{name}({of}{words})")
}

/// A name as it was typed. Keys are compared exactly, so that `revenue_WoW` is caught.
pub fn word(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(names) => names.last().map(|name| name.value.as_str()),
        _ => None,
    }
}

/// Compiles an expression whose value is a number.
pub fn lower(expr: &Expr, scope: &mut impl Scope) -> Result<NodeId> {
    Lowering(scope).number(expr)
}

/// Compiles an expression that may also be true or false.
pub fn lower_term(expr: &Expr, scope: &mut impl Scope) -> Result<NodeId> {
    Lowering(scope).any(expr)
}

struct Lowering<'a, S>(&'a mut S);

impl<S: Scope> Lowering<'_, S> {
    fn number(&mut self, expr: &Expr) -> Result<NodeId> {
        let id = self.any(expr)?;
        if self.0.graph().is_condition(id) == Some(true) {
            return Err(problem!("`{expr}` is true or false, where a number is needed")
                .help(format!("write `case when {expr} then 1 else 0 end`")));
        }
        Ok(id)
    }

    fn condition(&mut self, expr: &Expr) -> Result<NodeId> {
        let id = self.any(expr)?;
        if self.0.graph().is_condition(id) == Some(false) {
            return Err(problem!("`{expr}` is a number, where true or false is needed")
                .help(format!("compare it, as in `{expr} <> 0`")));
        }
        Ok(id)
    }

    fn apply(&mut self, op: Op, operands: &[&Expr]) -> Result<NodeId> {
        let operands = operands.iter().map(|operand| match op {
            Op::And | Op::Or | Op::Not => self.condition(operand),
            Op::IsNull | Op::Coalesce => self.any(operand),
            _ => self.number(operand),
        });
        let operands = operands.collect::<Result<Vec<_>>>()?;
        Ok(self.0.graph().apply(op, operands))
    }

    fn negated_if(&mut self, negated: bool, id: NodeId) -> NodeId {
        if negated { self.0.graph().apply(Op::Not, [id]) } else { id }
    }

    fn any(&mut self, expr: &Expr) -> Result<NodeId> {
        if let Some(name) = word(expr) {
            return self.0.name(name);
        }
        let whole = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match expr {
            Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => self.any(inner),
            Expr::Value(value) => match &value.value {
                Value::Null => Ok(self.0.graph().add(Node::Null)),
                Value::Number(digits, _) => {
                    let number = digits.parse::<BigDecimal>().ok();
                    let number = number.filter(|number| number.fractional_digit_count().abs() <= MAX_PLACES);
                    Ok(self
                        .0
                        .graph()
                        .number(number.ok_or_else(|| problem!("the number {digits} is out of range"))?))
                }
                _ => self.for_database(expr),
            },
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
                let operands = [self.0.graph().number(0), self.number(expr)?];
                Ok(self.0.graph().apply(Op::Subtract, operands))
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.apply(Op::Not, &[expr]),
            Expr::BinaryOp { left, op, right } => match binary(op) {
                Some(op) => self.apply(op, &[left, right]),
                None => self.for_database(expr),
            },
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                let is_null = self.apply(Op::IsNull, &[inner])?;
                Ok(self.negated_if(matches!(expr, Expr::IsNotNull(_)), is_null))
            }
            Expr::Between { expr, negated, low, high } => {
                let [value, low, high] = [self.number(expr)?, self.number(low)?, self.number(high)?];
                let above = self.0.graph().apply(Op::Compare(Comparison::GreaterOrEqual), [value, low]);
                let below = self.0.graph().apply(Op::Compare(Comparison::LessOrEqual), [value, high]);
                let between = self.0.graph().apply(Op::And, [above, below]);
                Ok(self.negated_if(*negated, between))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let mut rest = match else_result {
                    Some(result) => self.any(result)?,
                    None => self.0.graph().add(Node::Null),
                };
                let operand = operand.as_ref().map(|operand| self.number(operand)).transpose()?;
                for when in conditions.iter().rev() {
                    let holds = match operand {
                        Some(operand) => {
                            let other = self.number(&when.condition)?;
                            self.0.graph().apply(Op::Compare(Comparison::Equal), [operand, other])
                        }
                        None => self.condition(&when.condition)?,
                    };
                    let result = self.any(&when.result)?;
                    rest = self.0.graph().apply(Op::If, [holds, result, rest]);
                }
                Ok(rest)
            }
            Expr::Floor { expr, field } if *field == whole => {
                self.apply(Op::Round(Rounding::Down, 0), &[expr])
            }
            Expr::Ceil { expr, field } if *field == whole => self.apply(Op::Round(Rounding::Up, 0), &[expr]),
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr: inner, data_type, .. } => {
                let id = self.any(inner)?;
                match (self.0.graph().is_condition(id), cast_places(data_type)) {
                    (Some(false), Some(None)) => Ok(id),
                    (Some(false), Some(Some(places))) => {
                        Ok(self.0.graph().apply(Op::Round(Rounding::Nearest, places), [id]))
                    }
                    _ => self.for_database(expr),
                }
            }
            Expr::Function(function) => match self.function(function)? {
                Some(id) => Ok(id),
                None => self.for_database(expr),
            },
            _ => self.for_database(expr),
        }
    }

    fn function(&mut self, function: &Function) -> Result<Option<NodeId>> {
        let Some(arguments) = plain_arguments(function) else { return Ok(None) };
        let name = function.name.to_string().to_lowercase();
        if let (Some(primitive), [of, words @ ..]) = (name.strip_prefix("cube_"), &arguments[..]) {
            self.0.allow_more(function)?;
            return self.primitive(primitive, of, words);
        }
        let rounding = if name == "round" { Rounding::Nearest } else { Rounding::TowardZero };
        let (op, operands) = match (name.as_str(), &arguments[..]) {
            ("coalesce", [_, ..]) => (Op::Coalesce, &arguments[..]),
            ("greatest", [_, ..]) => (Op::Greatest, &arguments[..]),
            ("least", [_, ..]) => (Op::Least, &arguments[..]),
            ("abs", one @ [_]) => (Op::Abs, one),
            ("sign", one @ [_]) => (Op::Sign, one),
            ("sqrt", one @ [_]) => (Op::Sqrt, one),
            ("ceiling", one @ [_]) => (Op::Round(Rounding::Up, 0), one),
            ("round" | "trunc", one @ [_]) => (Op::Round(rounding, 0), one),
            ("round" | "trunc", [_, places]) => match places.to_string().parse::<i32>() {
                Ok(places) if i64::from(places).abs() <= MAX_PLACES => {
                    (Op::Round(rounding, places), &arguments[..1])
                }
                _ => return Ok(None),
            },
            ("nullif", [value, other]) => {
                let [value, other] = [self.number(value)?, self.number(other)?];
                let equal = self.0.graph().apply(Op::Compare(Comparison::Equal), [value, other]);
                let operands = [equal, self.0.graph().add(Node::Null), value];
                return Ok(Some(self.0.graph().apply(Op::If, operands)));
            }
            ("sum" | "count" | "avg" | "min" | "max", _) => {
                self.0.allow_more(function)?;
                return Err(problem!(
                    "`{function}` aggregates, but a formula works on metrics that are aggregated already"
                )
                .help("declare the aggregate as a metric with `sources` and an `aggregation_rule`"));
            }
            _ => return Ok(None),
        };
        self.apply(op, operands).map(Some)
    }

    fn primitive(&mut self, name: &str, of: &Expr, words: &[&Expr]) -> Result<Option<NodeId>> {
        let text = |expr: &&Expr| {
            if let Expr::Value(value) = expr { value.value.clone().into_string() } else { None }
        };
        let Some(words) = words.iter().map(text).collect::<Option<Vec<_>>>() else { return Ok(None) };
        let of = self.number(of)?;
        let (grain, graph) = (self.0.grain(), self.0.graph());
        let window = |span: &str| span.parse::<Span>()?.in_grain(grain);
        Ok(Some(match (name, &words[..]) {
            ("at", [step]) => graph.add(Node::Shift { of, by: step.parse::<Step>()?.in_grain(grain)? }),
            ("total", []) => graph.add(Node::Total(of)),
            ("parent", []) => graph.add(Node::Parent(of)),
            ("rank", []) => graph.add(Node::Rank(of)),
            ("over", [span]) => self.0.over(of, window(span)?)?,
            ("average" | "daily", _) if grain != Period::Day => {
                return Err(problem!(
                    "a {} cube has no daily values to take a statistic of",
                    grain.adjective()
                )
                .help("build this key in a daily cube"));
            }
            ("average", [span]) => {
                let span = window(span)?;
                let mean = graph.map_parts(of, |graph, part, _| Ok(graph.mean(part, span)))?;
                self.0.only_where_known(mean, of)
            }
            ("daily", [fold, span]) => {
                let statistic = daily(graph, of, fold, window(span)?)?;
                self.0.only_where_known(statistic, of)
            }
            _ => return Ok(None),
        }))
    }

    /// Keeps the outermost construct as SQL text, and compiles its operands.
    fn for_database(&mut self, expr: &Expr) -> Result<NodeId> {
        self.0.allow_more(expr)?;
        let mut hollow = expr.clone();
        let mut operands = Operands { lowering: self, depth: 0, found: Vec::new() };
        if let ControlFlow::Break(mistake) = hollow.visit(&mut operands) {
            return Err(mistake);
        }
        let found = operands.found;
        // Holes are numbered, since text is not always printed in the order in which it is visited.
        let text = hollow.to_string();
        let pieces = text.split(HOLE).step_by(2).map(String::from).collect();
        let numbers = text.split(HOLE).skip(1).step_by(2);
        let operands =
            numbers.map(|number| found.get(number.parse::<usize>().ok()?).copied()).collect::<Option<_>>();
        let operands = operands.ok_or_else(|| problem!("a formula cannot hold a NUL character"))?;
        let windowed = matches!(expr, Expr::Function(function) if function.over.is_some());
        if windowed && self.0.grain() != Period::Day {
            return Err(problem!("only a daily cube can have window functions of its own")
                .help("use a suffix, or a model that reads the cube"));
        }
        Ok(self.0.graph().add(Node::Sql { pieces, operands, windowed }))
    }
}

const HOLE: char = '\0';

/// Swaps the direct operands of an expression for holes. Literals stay, and so keep their types.
struct Operands<'a, 'b, S> {
    lowering: &'a mut Lowering<'b, S>,
    depth: usize,
    found: Vec<NodeId>,
}

impl<S: Scope> VisitorMut for Operands<'_, '_, S> {
    type Break = Diagnostic;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Diagnostic> {
        ControlFlow::Break(
            problem!("a formula cannot hold a subquery").help("join that table in the model of the facts"),
        )
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Diagnostic> {
        self.depth += 1;
        if self.depth == 2 && !matches!(expr, Expr::Value(_)) {
            match self.lowering.any(expr) {
                Ok(id) => self.found.push(id),
                Err(mistake) => return ControlFlow::Break(mistake),
            }
            *expr = Expr::Identifier(Ident::new(format!("{HOLE}{}{HOLE}", self.found.len() - 1)));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Diagnostic> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

/// A statistic of the daily values themselves, rather than of their parts.
fn daily(graph: &mut Graph, of: NodeId, statistic: &str, span: Span) -> Result<NodeId> {
    let mut window = |fold| graph.add(Node::Window { of, fold, span });
    Ok(match statistic {
        "sum" => window(Fold::Sum),
        "min" => window(Fold::Min),
        "max" => window(Fold::Max),
        "std" => {
            let variance = window(Fold::Variance);
            graph.apply(Op::Sqrt, [variance])
        }
        "avg" => graph.mean(of, span),
        _ => {
            return Err(problem!("no statistic `{statistic}`")
                .suggest(statistic, ["sum", "avg", "std", "min", "max"]));
        }
    })
}

fn binary(op: &BinaryOperator) -> Option<Op> {
    Some(match op {
        BinaryOperator::Plus => Op::Add,
        BinaryOperator::Minus => Op::Subtract,
        BinaryOperator::Multiply => Op::Multiply,
        BinaryOperator::Divide => Op::Divide,
        BinaryOperator::And => Op::And,
        BinaryOperator::Or => Op::Or,
        _ => {
            Op::Compare(Comparison::ALL.into_iter().find(|comparison| comparison.symbol() == op.to_string())?)
        }
    })
}

/// For a cast to a number type, the places that it rounds to, if it rounds.
fn cast_places(data_type: &DataType) -> Option<Option<i32>> {
    match data_type {
        DataType::Numeric(size) | DataType::Decimal(size) => match size {
            ExactNumberInfo::None => Some(None),
            ExactNumberInfo::Precision(_) => Some(Some(0)),
            ExactNumberInfo::PrecisionAndScale(_, places) => {
                (places.abs() <= MAX_PLACES).then_some(Some(*places as i32))
            }
        },
        DataType::Float(_) | DataType::Float8 | DataType::Real | DataType::DoublePrecision => Some(None),
        DataType::Int(_) | DataType::Integer(_) | DataType::BigInt(_) => Some(Some(0)),
        _ => None,
    }
}

/// The arguments of a call that has no `over`, `filter`, `distinct` or the like.
fn plain_arguments(function: &Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &function.args else { return None };
    if function.over.is_some() || function.filter.is_some() || list.duplicate_treatment.is_some() {
        return None;
    }
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    arguments.collect()
}
