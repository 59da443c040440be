//! The nodes of a resolved plan: how DataFusion's are built, and those that keyfold adds. The engine
//! executes these.

mod arrange;
pub mod build;
mod derive;
mod expand;
mod fields;
mod fold_function;
mod number_rows;
mod python_step;
mod shared;
mod single_row;

use datafusion_common::Result;
use datafusion_common::utils::take_function_args;
use datafusion_expr::LogicalPlan;

pub use arrange::{Arrange, Arrangement};
pub use derive::Derive;
pub use expand::Expand;
pub use fields::Fields;
pub use fold_function::{FoldFunction, Half};
pub use number_rows::NumberRows;
pub use python_step::PythonStep;
pub use shared::Shared;
pub use single_row::SingleRow;

/// The input of a node that the optimiser is rebuilding.
fn only_input(inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    let [input] = take_function_args("a node", inputs)?;
    Ok(input)
}

/// The methods that every node writes alike: it has a name, and one input in the field `input`.
macro_rules! node_of_one_input {
    ($name:literal) => {
        fn name(&self) -> &str {
            $name
        }

        fn inputs(&self) -> Vec<&LogicalPlan> {
            vec![&self.input]
        }
    };
}
use node_of_one_input;
