//! An aggregate function as the user called it, before it is checked.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::array_value_to_string;
use keyfold_types::{Error, Result};

/// `count(*)` is called as `count(1)`.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// In lower case.
    pub name: String,
    pub arguments: Vec<Argument>,
    pub distinct: bool,
    /// SQL's `IGNORE NULLS` or `RESPECT NULLS`.
    pub ignore_nulls: Option<bool>,
    /// `WITHIN GROUP (ORDER BY …)`: one entry for each of the last arguments, which are the sort
    /// expressions.
    pub within_group: Vec<SortOptions>,
    pub ansi: bool,
}

#[derive(Clone, Debug)]
pub struct Argument {
    /// Spark's name for the expression, from which the aggregate's own name is made.
    pub name: String,
    pub data_type: DataType,
    /// The value, as an array of one, if the expression is a constant.
    pub constant: Option<ArrayRef>,
}

impl Call {
    /// The arguments that stand between the parentheses.
    pub(super) fn plain(&self) -> &[Argument] {
        &self.arguments[..self.arguments.len().saturating_sub(self.within_group.len())]
    }

    pub(super) fn data_type(&self, argument: usize) -> &DataType {
        &self.arguments[argument].data_type
    }

    /// The type that arithmetic on an argument is done from: its own if it is a plain number, and
    /// otherwise double, if Spark casts it to that by itself.
    pub(super) fn real(&self, argument: usize) -> Result<DataType> {
        match self.data_type(argument) {
            DataType::Decimal128(..) | DataType::Utf8View | DataType::Null => Ok(DataType::Float64),
            data_type if data_type.is_numeric() => Ok(data_type.clone()),
            _ => Err(self.wrong_type(argument, "a number")),
        }
    }

    pub(super) fn boolean(&self, argument: usize) -> Result<DataType> {
        match self.data_type(argument) {
            DataType::Boolean | DataType::Null => Ok(DataType::Boolean),
            DataType::Utf8View if self.ansi => Ok(DataType::Boolean),
            _ => Err(self.wrong_type(argument, "a boolean")),
        }
    }

    /// The argument's type, if its values have an order.
    pub(super) fn orderable(&self, argument: usize) -> Result<DataType> {
        let data_type = self.data_type(argument);
        if keyfold_types::DataType::from_arrow(data_type)?.is_orderable() {
            return Ok(data_type.clone());
        }
        let name = &self.arguments[argument].name;
        let message = format!(
            "`{}` cannot order \"{name}\", whose type has no order.",
            self.name
        );
        Err(
            Error::analysis("DATATYPE_MISMATCH.INVALID_ORDERING_TYPE", message)
                .with_hint("Order by a part of it, or by sort_array(map_entries(…)) for a map."),
        )
    }

    /// Everything in the call but the names of its arguments.
    pub(super) fn signature(&self) -> String {
        let Self {
            name,
            distinct,
            ignore_nulls,
            within_group,
            ansi,
            ..
        } = self;
        let mut signature = format!("{name} {distinct} {ignore_nulls:?} {within_group:?} {ansi}");
        for argument in &self.arguments {
            // Not the array's `Debug`, which leaves out the middle of a long list.
            let value = argument
                .constant
                .as_ref()
                .map(|value| array_value_to_string(value, 0).ok());
            let nulls = argument
                .constant
                .as_ref()
                .map(|value| value.logical_null_count());
            signature += &format!(" {:?}", (&argument.data_type, value, nulls));
        }
        signature
    }

    /// The default column name, showing the first `shown` arguments and then `defaults`.
    pub(super) fn title(&self, name: &str, shown: usize, defaults: &[&str]) -> String {
        let given = self.plain().iter().take(shown).map(|a| a.name.as_str());
        let arguments: Vec<&str> = given.chain(defaults.iter().copied()).collect();
        let distinct = if self.distinct { "DISTINCT " } else { "" };
        format!("{name}({distinct}{})", arguments.join(", "))
    }

    /// The error for an argument of a type that the function cannot take.
    pub(super) fn wrong_type(&self, argument: usize, wanted: &str) -> Error {
        let Argument {
            name, data_type, ..
        } = &self.arguments[argument];
        let found = keyfold_types::DataType::from_arrow(data_type)
            .map_or_else(|_| data_type.to_string(), |found| found.to_string());
        let message = format!(
            "`{}` needs {wanted}, but \"{name}\" has the type {found}.",
            self.name
        );
        Error::analysis("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", message)
            .with_hint("Cast the argument first.")
    }

    pub(super) fn out_of_range(&self, argument: usize, range: &str) -> Error {
        let name = &self.arguments[argument].name;
        let message = format!("`{}` needs {range}, but was given {name}.", self.name);
        Error::analysis("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", message)
            .with_hint("Pass a value in that range.")
    }

    /// An optional argument that must be a constant.
    pub(super) fn constant(&self, argument: usize) -> Result<Option<&ArrayRef>> {
        let Some(Argument { name, constant, .. }) = self.plain().get(argument) else {
            return Ok(None);
        };
        let message = || {
            format!(
                "`{}` needs a constant, but was given \"{name}\".",
                self.name
            )
        };
        constant.as_ref().map(Some).ok_or_else(|| {
            Error::analysis("DATATYPE_MISMATCH.NON_FOLDABLE_INPUT", message())
                .with_hint("Pass a literal value.")
        })
    }

    pub(super) fn flag(&self, argument: usize) -> Result<Option<bool>> {
        let read = |value: &ArrayRef| match value.as_boolean_opt() {
            Some(flag) if flag.is_valid(0) => Ok(flag.value(0)),
            _ => Err(self.wrong_type(argument, "true or false")),
        };
        self.constant(argument)?.map(read).transpose()
    }

    pub(super) fn number(&self, argument: usize) -> Result<Option<f64>> {
        let read = |value| Ok(self.numbers(argument, value)?[0]);
        self.constant(argument)?.map(read).transpose()
    }

    /// The numbers in `values`, which belong to a constant argument.
    pub(super) fn numbers(&self, argument: usize, values: &ArrayRef) -> Result<Vec<f64>> {
        let numbers = cast(values, &DataType::Float64).ok();
        match numbers.filter(|n| n.null_count() == 0 && values.data_type() != &DataType::Boolean) {
            Some(numbers) => Ok(numbers.as_primitive::<Float64Type>().values().to_vec()),
            None => Err(self.wrong_type(argument, "a number that is not null")),
        }
    }
}
