//! The order in which a compaction is asked to write rows.

use arrow_schema::{Fields, SortOptions};
use lakeward_model::{Error, Result};
use sqlparser::ast::{Expr, OrderByExpr, OrderBySort};

use crate::{
    Column,
    sql::{Fragment, call},
};

const MOST_Z_COLUMNS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Linear(Vec<SortTerm>),
    Z(Vec<Column>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortTerm {
    pub column: Column,
    /// A function of the column, like `day` or `bucket[16]`, for the table's format to interpret.
    pub transform: Option<String>,
    pub options: SortOptions,
}

impl Order {
    /// Reads `region, day(ts) DESC NULLS LAST` or `zorder(x, y)`. As in Spark, nulls count as the smallest.
    pub fn parse(text: &str, fields: &Fields) -> Result<Self> {
        let fragment = Fragment { what: "sort order", text, fields };
        let terms = fragment.parse(|parser| parser.parse_comma_separated(|parser| parser.parse_order_by_expr()))?;
        let column = |name: &Expr| {
            let column = fragment.column(name).unwrap_or_else(|| Err(fragment.error(name, "this is not a column")))?;
            if column.field().data_type().is_nested() {
                return Err(fragment.error(name, "a struct, a list or a map has no order"));
            }
            Ok(column)
        };
        if let Some((term, (_, names))) =
            terms.iter().find_map(|term| Some(term).zip(call(&term.expr).filter(|(name, _)| name == "zorder")))
        {
            if terms.len() > 1 || term.options.sort.is_some() || !(1..=MOST_Z_COLUMNS).contains(&names.len()) {
                let cause =
                    format!("zorder stands alone, without a direction, and takes up to {MOST_Z_COLUMNS} columns");
                return Err(fragment.error(&term.expr, &cause));
            }
            return names.into_iter().map(column).collect::<Result<_>>().map(Self::Z);
        }
        let term = |OrderByExpr { expr, options, .. }: &OrderByExpr| {
            let descending = options.sort == Some(OrderBySort::Desc);
            let options = SortOptions { descending, nulls_first: options.nulls_first.unwrap_or(!descending) };
            let (transform, name) = match call(expr).as_ref().map(|(name, arguments)| (name, arguments.as_slice())) {
                Some((function, [name])) => (Some(function.clone()), *name),
                Some((function, [Expr::Value(size), name] | [name, Expr::Value(size)])) => {
                    (Some(format!("{function}[{size}]")), *name)
                }
                _ => (None, expr),
            };
            Ok::<_, Error>(SortTerm { column: column(name)?, transform, options })
        };
        terms.iter().map(term).collect::<Result<_>>().map(Self::Linear)
    }
}
