//! Expressions over groups, which may read the input only through keys and aggregates.

use std::collections::HashMap;

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, Operator};
use keyfold_functions::{CastMode, Typed};
use keyfold_syntax::{self as syntax, Call};
use keyfold_types::{DataType, Error, Result, quote};

use super::call::wrong_argument_count;
use super::{Clause, Site, given_name, without_alias};
use crate::resolver::{Resolver, invalid};
use crate::scope::{Column, ColumnRef, unresolved_column};
use crate::steps::{Id, StepId, reads};

/// A position in the resolver's list of groupings.
pub(crate) type GroupingId = usize;

/// An aggregation. It stays open, since a filter or a sort above may ask for further aggregates.
pub(crate) struct Grouping {
    pub step: StepId,
    /// The ungrouped rows.
    pub input: Site,
    /// Each key's value in the ungrouped rows, and its column in the groups.
    keys: Vec<(Expr, ColumnRef)>,
    /// The positions of the keys that are plain columns of the input, and of the others.
    plain: HashMap<Id, usize>,
    computed: Vec<usize>,
    /// With grouping sets, the column whose bits say which keys a group's set leaves out.
    set: Option<ColumnRef>,
    /// The aggregates so far, so that none is computed twice.
    pub folded: HashMap<Expr, ColumnRef>,
    /// Whether `first` and `last` skip nulls, whatever they were asked.
    pub ends_skip_nulls: bool,
}

impl Grouping {
    pub fn is_key(&self, id: &str) -> bool {
        self.plain.contains_key(id)
    }

    /// Whether a column of the input is a key that some grouping set may leave null.
    pub fn may_leave_out(&self, id: &str) -> bool {
        self.set.is_some() && self.is_key(id)
    }

    fn position(&self, value: &Expr) -> Option<usize> {
        match value {
            Expr::Column(column) => self.plain.get(&column.name).copied(),
            _ => self
                .computed
                .iter()
                .copied()
                .find(|&key| is_same_value(&self.keys[key].0, value)),
        }
    }
}

/// Whether two expressions are the same but for the order of operands, where that does not matter.
fn is_same_value(a: &Expr, b: &Expr) -> bool {
    a == b || (commutable(a) && commutable(b) && ordered(a) == ordered(b))
}

fn commutable(value: &Expr) -> bool {
    matches!(value, Expr::BinaryExpr(_) | Expr::ScalarFunction(_))
}

/// Only for comparing: a function's arguments may no longer fit its types.
fn ordered(value: &Expr) -> Option<Expr> {
    use Operator::{And, BitwiseAnd, BitwiseOr, BitwiseXor, Eq, Multiply, NotEq, Or, Plus};
    let order = |mut part: Expr| {
        match &mut part {
            Expr::BinaryExpr(pair)
                if pair.left > pair.right
                    && matches!(
                        pair.op,
                        Plus | Multiply
                            | Eq
                            | NotEq
                            | And
                            | Or
                            | BitwiseAnd
                            | BitwiseOr
                            | BitwiseXor
                    ) =>
            {
                std::mem::swap(&mut pair.left, &mut pair.right);
            }
            Expr::ScalarFunction(call)
                if matches!(
                    call.name(),
                    "+" | "*" | "&" | "|" | "^" | "greatest" | "least"
                ) =>
            {
                call.args.sort_by_cached_key(Expr::to_string);
            }
            _ => {}
        }
        Ok(Transformed::yes(part))
    };
    Some(value.clone().transform_up(order).ok()?.data)
}

impl Resolver<'_> {
    /// The select list's alias that a name in `GROUP BY` stands for, unless the input has the name.
    pub fn aliased<'e>(
        &self,
        site: &Site,
        key: &syntax::Expr,
        outputs: &'e [syntax::Expr],
    ) -> Result<Option<&'e syntax::Expr>> {
        let syntax::Expr::Column {
            name,
            plan_id: None,
        } = key
        else {
            return Ok(None);
        };
        if name.len() != 1 || self.find(site, name, None)?.is_some() {
            return Ok(None);
        }
        Ok(outputs.iter().find(|output| matches!(output, syntax::Expr::Alias { names, .. } if self.same_name(&names.concat(), &name[0]))))
    }

    /// The value of a key, any part of which may be an alias of the select list.
    pub fn key_value(
        &mut self,
        site: &mut Site,
        key: &syntax::Expr,
        outputs: &[syntax::Expr],
    ) -> Result<Typed> {
        let mut aliases = Vec::new();
        for part in key.parts().skip(1) {
            if let Some(alias) = self.aliased(site, part, outputs)?
                && let Some(name) = given_name(alias)
                // A lambda's parameter may have the name of an alias that could not be a key.
                && let Ok(value) = self.value(site, without_alias(alias))
            {
                aliases.push((name.to_owned(), value));
            }
        }
        let outer = std::mem::replace(&mut site.parameters, aliases);
        let value = self.value(site, key);
        site.parameters = outer;
        value
    }

    /// Groups the rows of `input`, and gives the site of the select list over those groups.
    pub fn open_grouping(
        &mut self,
        mut input: Site,
        keys: Vec<(Expr, ColumnRef)>,
        set: Option<ColumnRef>,
        step: StepId,
    ) -> Site {
        let (mut plain, mut computed) = (HashMap::new(), Vec::new());
        for (position, (value, _)) in keys.iter().enumerate() {
            match value {
                Expr::Column(column) => drop(plain.insert(column.name.clone(), position)),
                _ => computed.push(position),
            }
        }
        input.clause = Clause::AggregateArgument;
        let site = Site {
            step,
            clause: Clause::Select,
            grouping: Some(self.groupings.len()),
            ..input.clone()
        };
        self.groupings.push(Grouping {
            step,
            input,
            keys,
            plain,
            computed,
            set,
            folded: HashMap::new(),
            ends_skip_nulls: false,
        });
        site
    }

    /// Puts the columns of the keys in place of their expressions, if the site is over groups.
    pub fn regroup(&self, site: &Site, mut value: Typed) -> Result<Typed> {
        let Some(grouping) = site.grouping.map(|grouping| &self.groupings[grouping]) else {
            return Ok(value);
        };
        let mut reads_computed_key = false;
        let replace = |part: Expr| {
            // A constant means the same everywhere, and some functions need to see it.
            Ok(
                match grouping
                    .position(&part)
                    .filter(|_| !reads(&part).is_empty())
                {
                    Some(key) => {
                        reads_computed_key |= part.try_as_col().is_none();
                        Transformed::new(grouping.keys[key].1.expr(), true, TreeNodeRecursion::Jump)
                    }
                    None => Transformed::no(part),
                },
            )
        };
        value.expr = value.expr.transform_down(replace)?.data;
        value.nullable |= grouping.set.is_some()
            && (reads_computed_key
                || value.expr.try_as_col().is_some_and(|column| {
                    grouping.keys.iter().any(|(_, key)| key.id == column.name)
                }));
        let mut others = reads(&value.expr)
            .into_iter()
            .filter(|id| !grouping.is_key(id));
        match others.find_map(|id| grouping.input.scope.with_id(id)) {
            Some(column) => Err(ungrouped(site, grouping, column)),
            None => Ok(value),
        }
    }

    /// `grouping(key)` and `grouping_id()`.
    pub(super) fn grouping_call(&mut self, site: &Site, name: &str, call: &Call) -> Result<Typed> {
        let grouping = site
            .grouping
            .map(|grouping| (grouping, self.groupings[grouping].set.clone()));
        let Some((grouping, Some(set))) = grouping else {
            return Err(invalid(
                "UNSUPPORTED_GROUPING_EXPRESSION",
                format!("`{name}` has no meaning without grouping sets."),
                "Use it with rollup, cube or groupingSets.",
            ));
        };
        let arguments =
            self.arguments(&mut self.groupings[grouping].input.clone(), &call.arguments)?;
        let grouping = &self.groupings[grouping];
        let positions: Vec<_> = arguments
            .iter()
            .map(|key| grouping.position(&key.expr))
            .collect();
        let names: Vec<_> = arguments.iter().map(|key| key.name.as_str()).collect();
        let title = format!("{name}({})", names.join(", "));
        let mismatch = |condition| {
            invalid(
                condition,
                format!("{title} does not match the keys of the aggregation."),
                "Name keys exactly as they are grouped by.",
            )
        };
        let keys = grouping.keys.len();
        let value = match (name, positions.as_slice()) {
            ("grouping", [Some(position)]) => {
                let shifted = self.call(
                    ">>>",
                    [set.typed(), Typed::int((keys - 1 - position) as i32)],
                )?;
                let bit = self.call("&", [shifted, Typed::long(1)])?;
                keyfold_functions::cast(bit, &DataType::Byte, CastMode::Legacy, &self.semantics)?
            }
            ("grouping", [None]) => return Err(mismatch("GROUPING_COLUMN_MISMATCH")),
            ("grouping", _) => return Err(wrong_argument_count(name, "one key", positions.len())),
            _ if positions.is_empty() || positions.iter().copied().eq((0..keys).map(Some)) => {
                set.typed()
            }
            _ => return Err(mismatch("GROUPING_ID_COLUMN_MISMATCH")),
        };
        Ok(value.named(title))
    }
}

fn ungrouped(site: &Site, grouping: &Grouping, column: &Column) -> Error {
    let name = quote(column.name());
    match site.clause {
        Clause::Select if grouping.keys.is_empty() => invalid(
            "MISSING_GROUP_BY",
            format!("{name} stands beside an aggregate, but the query has no keys to group by."),
            "Group by it, or compute the aggregate over a window to keep every row.",
        ),
        Clause::Select => invalid(
            "MISSING_AGGREGATION",
            format!("{name} is neither a key nor inside an aggregate."),
            format!(
                "Add it to the keys, or write any_value({name}) if any row of the group will do."
            ),
        ),
        Clause::Having => unresolved_column(&[column.name().into()], &site.aliases),
        _ => unresolved_column(&[column.name().into()], &site.scope.columns),
    }
}
