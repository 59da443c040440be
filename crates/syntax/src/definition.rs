//! What SQL can define for the rest of a session: variables and functions.

use std::sync::Arc;

use keyfold_types::{DataType, Schema};

use crate::{Expr, Name, Plan};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Definition {
    /// `DECLARE`. Without a type, the variables have that of `default`.
    Declare {
        names: Vec<Name>,
        data_type: Option<DataType>,
        default: Expr,
        replace: bool,
    },
    /// `SET VAR`.
    Assign {
        names: Vec<Name>,
        values: Assigned,
    },
    DropVariable {
        name: Name,
        if_exists: bool,
    },
    CreateFunction {
        function: Arc<SqlFunction>,
        replace: bool,
    },
    DropFunction {
        name: Name,
        if_exists: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assigned {
    /// One for each variable. `None` is `DEFAULT`.
    Values(Vec<Option<Expr>>),
    /// A query of at most one row.
    Row(Plan),
}

/// `CREATE TEMPORARY FUNCTION … RETURN`.
#[derive(Debug, PartialEq, Eq)]
pub struct SqlFunction {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub body: FunctionBody,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    pub data_type: DataType,
    pub default: Option<Expr>,
}

/// With what `RETURNS` says of it, if anything.
#[derive(Debug, PartialEq, Eq)]
pub enum FunctionBody {
    Value(Expr, Option<DataType>),
    Table(Plan, Option<Schema>),
}

/// The last part of a name, if the others put it in the session.
pub fn in_session(name: &[String]) -> Option<&str> {
    // Each beginning of a long name is asked about, so those are not spelled out.
    let (last, qualifier) = name.split_last().filter(|_| name.len() <= 3)?;
    let qualifier = qualifier.join(".").to_lowercase();
    matches!(qualifier.as_str(), "" | "session" | "system.session").then_some(last)
}
