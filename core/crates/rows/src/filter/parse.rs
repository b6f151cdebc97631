//! Turns a SQL expression into a [`Filter`] on a schema's columns.

use std::{
    collections::BTreeSet,
    ops::{
        Bound,
        Bound::{Excluded, Included, Unbounded},
    },
};

use arrow_schema::{DataType, Fields};
use lakeward_model::Result;
use sqlparser::ast::{BinaryOperator as Operator, Expr, InTarget, UnaryOperator, Value as Literal};

use super::{Condition, Filter, Test, literal};
use crate::{
    Column, Value,
    cells::{JSON_EXTENSION, is_extension},
    sql::{Fragment, call},
};

const SUPPORTED: &str =
    "a filter compares columns with values, using =, !=, <, <=, >, >=, IN, BETWEEN, LIKE, IS NULL, AND, OR and NOT";

impl Filter {
    /// Blank text matches every row.
    pub fn parse(text: &str, fields: &Fields) -> Result<Self> {
        if text.trim().is_empty() {
            return Ok(Self::EVERYTHING);
        }
        let fragment = Fragment { what: "filter", text, fields };
        let expr = fragment.parse(|parser| {
            let _ = parser.parse_keyword(sqlparser::keywords::Keyword::WHERE);
            parser.parse_expr()
        })?;
        bind(&fragment, &expr, false)
    }
}

/// The rows for which `expr` is true or, if `negated`, false. Those for which it is null are in neither.
fn bind(fragment: &Fragment<'_>, expr: &Expr, negated: bool) -> Result<Filter> {
    match expr {
        Expr::Nested(inner) => bind(fragment, inner, negated),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => bind(fragment, expr, !negated),
        Expr::BinaryOp { op: op @ (Operator::And | Operator::Or), .. } => {
            // A chain leans left, and is as deep as it is long.
            let (mut operands, mut rest) = (Vec::new(), expr);
            while let Expr::BinaryOp { left, op: same, right } = rest
                && same == op
            {
                operands.push(&**right);
                rest = left;
            }
            operands.push(rest);
            let parts = operands.into_iter().rev().map(|part| bind(fragment, part, negated)).collect::<Result<_>>()?;
            Ok(if (*op == Operator::And) == negated { Filter::Any(parts) } else { Filter::All(parts) })
        }
        Expr::Value(value) if matches!(value.value, Literal::Boolean(_)) => {
            Ok(if value.value == Literal::Boolean(negated) { Filter::Any(Vec::new()) } else { Filter::EVERYTHING })
        }
        _ => Predicate { fragment, expr, negated }.bind(),
    }
}

/// One comparison or the like.
struct Predicate<'a> {
    fragment: &'a Fragment<'a>,
    expr: &'a Expr,
    negated: bool,
}

impl Predicate<'_> {
    fn bind(&self) -> Result<Filter> {
        match self.expr {
            Expr::BinaryOp { left, op, right } => self.comparison(left, op, right),
            Expr::IsNull(name) | Expr::IsNotNull(name) => {
                let wants_null = matches!(self.expr, Expr::IsNull(_)) != self.negated;
                Ok(self.condition(&self.column(name)?, if wants_null { Test::Null } else { Test::NOT_NULL }))
            }
            Expr::In { expr: name, target: InTarget::List(items), negated, .. } => {
                let column = self.column(name)?;
                let values = items.iter().map(|item| self.value(&column, item)).collect::<Result<_>>()?;
                Ok(self.among(&column, values, *negated))
            }
            Expr::Between { expr: name, negated, low, high } => {
                let column = self.column(name)?;
                let (low, high) = (self.value(&column, low)?, self.value(&column, high)?);
                Ok(self.within(&column, Included(low), Included(high), *negated))
            }
            Expr::Like { negated, any: false, expr: name, pattern, escape_char } => {
                self.like(&self.column(name)?, pattern, escape_char.as_deref(), *negated)
            }
            Expr::IsTrue(name) | Expr::IsNotTrue(name) | Expr::IsFalse(name) | Expr::IsNotFalse(name) => {
                let (column, flag) = (self.flag(name)?, matches!(self.expr, Expr::IsTrue(_) | Expr::IsNotTrue(_)));
                let is = |flag| self.condition(&column, Test::In([Value::Boolean(flag)].into()));
                let wants_others = matches!(self.expr, Expr::IsNotTrue(_) | Expr::IsNotFalse(_)) != self.negated;
                Ok(if wants_others {
                    Filter::Any(vec![is(!flag), self.condition(&column, Test::Null)])
                } else {
                    is(flag)
                })
            }
            _ => match call(self.expr).as_ref().map(|(name, arguments)| (name.as_str(), arguments.as_slice())) {
                Some(("isnan" | "is_nan", [name])) => {
                    let column = self.column(name)?;
                    if !column.field().data_type().is_floating() {
                        return Err(self.fragment.error(name, "only a float or a double can be NaN"));
                    }
                    Ok(self.among(&column, [Value::double(f64::NAN)].into(), false))
                }
                _ => Ok(self.among(&self.flag(self.expr)?, [Value::Boolean(true)].into(), false)),
            },
        }
    }

    fn comparison(&self, left: &Expr, op: &Operator, right: &Expr) -> Result<Filter> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        if !matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq) {
            return Err(self.fragment.error(left, &format!("{op} cannot follow this; {SUPPORTED}")));
        }
        let is_mirrored = self.fragment.column(left).is_none() && self.fragment.column(right).is_some();
        let (name, operand) = if is_mirrored { (right, left) } else { (left, right) };
        let column = self.column(name)?;
        let value = self.value(&column, operand)?;
        let end = if matches!(op, LtEq | GtEq) { Included } else { Excluded };
        Ok(match op {
            Eq | NotEq => self.among(&column, [value].into(), *op == NotEq),
            _ if matches!(op, Lt | LtEq) != is_mirrored => self.within(&column, Unbounded, end(value), false),
            _ => self.within(&column, end(value), Unbounded, false),
        })
    }

    /// The fixed start of a pattern becomes a range, which is what prunes.
    fn like(&self, column: &Column, pattern: &Expr, escape: Option<&Expr>, negated: bool) -> Result<Filter> {
        if *column.field().data_type() != DataType::Utf8 {
            return Err(self.fragment.error(self.expr, &format!("LIKE needs text, and {} is not", column.path())));
        }
        let text = |expr| match self.value(column, expr)? {
            Value::String(text) => Ok(text),
            _ => Err(self.fragment.error(expr, "a pattern is text")),
        };
        let escape = escape.map(text).transpose()?.map_or(Some('\\'), |escape| escape.chars().next());
        let (written, mut prefix, mut rest) = (text(pattern)?, String::new(), String::new());
        let mut chars = written.chars();
        while let Some(next) = chars.next() {
            let plain = match next {
                _ if Some(next) == escape => chars.next().unwrap_or(next),
                '%' | '_' => {
                    rest.push(next);
                    continue;
                }
                _ => next,
            };
            if rest.is_empty() { prefix.push(plain) } else { rest.extend(escaped(plain)) }
        }
        if rest.is_empty() {
            return Ok(self.among(column, [Value::String(prefix)].into(), negated));
        }
        let range = self.within(column, Included(Value::String(prefix.clone())), after_all_with(&prefix), negated);
        if rest.chars().all(|c| c == '%') {
            return Ok(range);
        }
        let pattern = prefix.chars().flat_map(escaped).chain(rest.chars()).collect();
        let negated = negated != self.negated;
        let exact = self.condition(column, Test::Like { pattern, negated });
        Ok(if negated { exact } else { Filter::All(vec![range, exact]) })
    }

    fn among(&self, column: &Column, values: BTreeSet<Value>, negated: bool) -> Filter {
        self.condition(column, if negated == self.negated { Test::In(values) } else { Test::NotIn(values) })
    }

    fn within(&self, column: &Column, from: Bound<Value>, to: Bound<Value>, negated: bool) -> Filter {
        if negated == self.negated {
            return self.condition(column, Test::Within(from, to));
        }
        let beyond = |end| match end {
            Included(value) => Some(Excluded(value)),
            Excluded(value) => Some(Included(value)),
            Unbounded => None,
        };
        let sides =
            [beyond(from).map(|to| Test::Within(Unbounded, to)), beyond(to).map(|from| Test::Within(from, Unbounded))];
        Filter::Any(sides.into_iter().flatten().map(|test| self.condition(column, test)).collect())
    }

    fn condition(&self, column: &Column, test: Test) -> Filter {
        let text = if self.negated { format!("NOT ({})", self.expr) } else { self.expr.to_string() };
        Filter::Condition(Condition { column: column.clone(), test, text })
    }

    fn column(&self, name: &Expr) -> Result<Column> {
        self.fragment.column(name).unwrap_or_else(|| Err(self.fragment.error(name, SUPPORTED)))
    }

    fn flag(&self, name: &Expr) -> Result<Column> {
        let column = self.column(name)?;
        if *column.field().data_type() == DataType::Boolean {
            return Ok(column);
        }
        Err(self.fragment.error(name, "this column is not a boolean, so it has to be compared with a value"))
    }

    fn value(&self, column: &Column, operand: &Expr) -> Result<Value> {
        let field = column.field();
        if field.data_type().is_nested() || field.data_type().is_null() || is_extension(field, JSON_EXTENSION) {
            let cause = format!("{} can only be tested with IS NULL, or by a struct's fields", column.path());
            return Err(self.fragment.error(self.expr, &cause));
        }
        literal::read(operand, field).map_err(|cause| self.fragment.error(operand, &cause))
    }
}

fn escaped(plain: char) -> impl Iterator<Item = char> {
    matches!(plain, '%' | '_' | '\\').then_some('\\').into_iter().chain([plain])
}

/// The end of the range of all text that starts with `prefix`.
fn after_all_with(prefix: &str) -> Bound<Value> {
    let raised = prefix.char_indices().rev().find_map(|(at, last)| Some((at, (last..=char::MAX).nth(1)?)));
    raised.map_or(Unbounded, |(at, next)| Excluded(Value::String(format!("{}{next}", &prefix[..at]))))
}
