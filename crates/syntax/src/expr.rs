//! Unresolved expressions.
//!
//! Operators are calls, under the names that Spark Connect gives them: `+`, `==`, `and`, `not`,
//! `isnull`, `in`, and `when(condition, value, ..., otherwise)` for `CASE`.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use keyfold_types::limits::{EXPRESSION_DEPTH, PARTS};
use keyfold_types::{DataType, PythonFunction, Result};
use recursive::recursive;

use crate::{Literal, Name, Plan};

/// Cheap to clone. Equality is by spelling: `a` and `A` differ.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Literal(Literal),
    /// `DATE '2024-01-31'` and its like. Reading the text needs the session's time zone.
    TypedLiteral {
        data_type: DataType,
        text: String,
    },
    /// A column, a field of one, or in SQL a lambda's parameter. `plan_id` says whose it is.
    Column {
        name: Name,
        plan_id: Option<i64>,
    },
    /// `*`, `target.*` and `* EXCEPT (a, b)`. `count(*)` has a star as its argument.
    Star {
        target: Option<Name>,
        except: Vec<Name>,
        plan_id: Option<i64>,
    },
    /// `colRegex`, with its backticks.
    Regex {
        pattern: String,
        plan_id: Option<i64>,
    },
    /// An output column by its position from 1, in `GROUP BY` and `ORDER BY`.
    Ordinal(i32),
    /// `GROUP BY ALL` and `ORDER BY ALL`. A column named `all` comes first.
    All,
    Call(Arc<Call>),
    /// `name => value` among the arguments of a call.
    NamedArgument {
        name: String,
        value: Arc<Expr>,
    },
    /// Several names are for the columns of a generator. `metadata` is a JSON object.
    Alias {
        value: Arc<Expr>,
        names: Vec<String>,
        metadata: Option<Arc<str>>,
    },
    /// Without a mode, `spark.sql.ansi.enabled` decides.
    Cast {
        value: Arc<Expr>,
        data_type: DataType,
        mode: Option<CastMode>,
    },
    /// An element of an array, a value of a map or a field of a struct.
    Extract {
        value: Arc<Expr>,
        key: Arc<Expr>,
    },
    /// `withField`, or `dropFields` if there is no `value`.
    UpdateField {
        structure: Arc<Expr>,
        path: Name,
        value: Option<Arc<Expr>>,
    },
    Lambda {
        parameters: Vec<String>,
        body: Arc<Expr>,
    },
    /// A lambda's parameter, as the DataFrame API refers to it.
    LambdaVariable(Name),
    Window(Arc<Window>),
    /// A sort order where an expression is expected, as in `repartitionByRange`.
    Sort(Arc<SortOrder>),
    Subquery {
        plan: Plan,
        kind: Subquery,
    },
}

/// A call of a scalar, aggregate, window or generator function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Call {
    /// In the case in which the user wrote it.
    pub name: String,
    pub arguments: Arguments,
    pub distinct: bool,
    /// `FILTER (WHERE ...)`.
    pub filter: Option<Expr>,
    /// `IGNORE NULLS` (true) or `RESPECT NULLS` (false).
    pub ignore_nulls: Option<bool>,
    /// `WITHIN GROUP (ORDER BY ...)`.
    pub within_group: Vec<SortOrder>,
    /// The function itself, if it came with the call.
    pub python: Option<Arc<PythonFunction>>,
}

/// Expressions, read as a slice. Long chains of operators nest here, so hashing, comparing and
/// dropping them grow the stack as needed.
#[derive(Clone, Debug, Default)]
pub struct Arguments(Vec<Expr>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CastMode {
    Ansi,
    Legacy,
    Try,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortOrder {
    pub value: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub function: Expr,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortOrder>,
    pub frame: Option<Frame>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub unit: FrameUnit,
    pub lower: Bound,
    pub upper: Bound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameUnit {
    Rows,
    Range,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Bound {
    /// Preceding as a lower bound, following as an upper one.
    Unbounded,
    CurrentRow,
    /// A constant: negative precedes the row, positive follows it.
    Offset(Expr),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subquery {
    Scalar,
    Exists,
    /// `(values) IN (plan)`.
    In(Vec<Expr>),
}

impl Expr {
    /// A column whose name has one part.
    pub fn column(name: impl Into<String>) -> Self {
        Self::Column {
            name: vec![name.into()],
            plan_id: None,
        }
    }

    pub fn literal(value: impl Into<Literal>) -> Self {
        Self::Literal(value.into())
    }

    pub fn star() -> Self {
        Self::Star {
            target: None,
            except: Vec::new(),
            plan_id: None,
        }
    }

    pub fn call(name: impl Into<String>, arguments: impl IntoIterator<Item = Self>) -> Self {
        Call::new(name, arguments).into()
    }

    pub fn alias(self, name: impl Into<String>) -> Self {
        Self::Alias {
            value: self.into(),
            names: vec![name.into()],
            metadata: None,
        }
    }

    pub fn cast(self, data_type: DataType) -> Self {
        Self::Cast {
            value: self.into(),
            data_type,
            mode: None,
        }
    }

    /// A whole number among keys or sort orders is the position of an output.
    pub fn or_ordinal(self) -> Self {
        match self {
            Self::Literal(Literal::Integer(position)) => Self::Ordinal(position),
            other => other,
        }
    }

    /// Ascending with nulls first, which is Spark's default.
    pub fn ascending(self) -> SortOrder {
        SortOrder {
            value: self,
            descending: false,
            nulls_first: true,
        }
    }

    /// Checks the depth and the number of parts, with a part that is shared counted at each use.
    pub(crate) fn check_size(&self) -> Result<()> {
        let (mut pending, mut parts) = (vec![(self, 0)], 0);
        while let Some((part, depth)) = pending.pop() {
            parts += 1;
            PARTS.check(parts)?;
            EXPRESSION_DEPTH.check(depth)?;
            pending.extend(part.children().into_iter().map(|inner| (inner, depth + 1)));
        }
        Ok(())
    }

    /// This expression and all within it, without those in a subquery's plan.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let part = pending.pop()?;
            pending.extend(part.children());
            Some(part)
        })
    }

    /// The expressions directly inside this one, without those in a subquery's plan.
    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Literal(_)
            | Self::TypedLiteral { .. }
            | Self::Column { .. }
            | Self::Star { .. }
            | Self::Regex { .. }
            | Self::Ordinal(_)
            | Self::All
            | Self::LambdaVariable(_) => Vec::new(),
            Self::Call(call) => {
                let order = call.within_group.iter().map(|order| &order.value);
                call.arguments
                    .iter()
                    .chain(&call.filter)
                    .chain(order)
                    .collect()
            }
            Self::NamedArgument { value, .. }
            | Self::Alias { value, .. }
            | Self::Cast { value, .. }
            | Self::Lambda { body: value, .. } => vec![value],
            Self::Extract { value, key } => vec![value, key],
            Self::UpdateField {
                structure, value, ..
            } => [&**structure].into_iter().chain(value.as_deref()).collect(),
            Self::Window(window) => {
                let order = window.order_by.iter().map(|order| &order.value);
                let function = [&window.function].into_iter();
                function.chain(&window.partition_by).chain(order).collect()
            }
            Self::Sort(order) => vec![&order.value],
            Self::Subquery { kind, .. } => match kind {
                Subquery::In(values) => values.iter().collect(),
                Subquery::Scalar | Subquery::Exists => Vec::new(),
            },
        }
    }
}

pub fn without_alias(mut expr: &Expr) -> &Expr {
    while let Expr::Alias { value, .. } = expr {
        expr = value;
    }
    expr
}

impl Call {
    /// `(a, b)`, which is `struct` under another name.
    pub const ROW: &str = "row of";
    /// Tests of a boolean for null.
    pub const IS_UNKNOWN: &str = "is unknown";
    pub const IS_NOT_UNKNOWN: &str = "is not unknown";
    /// The first argument, named as a call of the second on the third.
    pub const SHOWN_AS: &str = "shown as";

    /// Its name is no built-in function's, whatever the user called it.
    pub fn of_python(function: Arc<PythonFunction>, arguments: Vec<Expr>) -> Self {
        Self {
            python: Some(function.clone()),
            ..Self::new(format!("Python {}", function.name), arguments)
        }
    }

    pub fn new(name: impl Into<String>, arguments: impl IntoIterator<Item = Expr>) -> Self {
        Self {
            name: name.into(),
            arguments: arguments.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl From<Call> for Expr {
    fn from(call: Call) -> Self {
        Self::Call(call.into())
    }
}

impl Deref for Arguments {
    type Target = [Expr];

    fn deref(&self) -> &[Expr] {
        &self.0
    }
}

impl From<Vec<Expr>> for Arguments {
    fn from(arguments: Vec<Expr>) -> Self {
        Self(arguments)
    }
}

impl FromIterator<Expr> for Arguments {
    fn from_iter<I: IntoIterator<Item = Expr>>(arguments: I) -> Self {
        Self(arguments.into_iter().collect())
    }
}

impl PartialEq for Arguments {
    #[recursive]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Arguments {}

impl Hash for Arguments {
    #[recursive]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Drop for Arguments {
    #[recursive]
    fn drop(&mut self) {
        self.0.clear();
    }
}
