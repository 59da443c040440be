//! What a resolved plan may hold beyond DataFusion's own nodes. The engine executes these.

mod arrange;
mod expand;
mod fold_function;
mod number_rows;
mod python_step;
mod shared;
mod single_row;

pub use arrange::{Arrange, Arrangement};
pub use expand::Expand;
pub use fold_function::{FoldFunction, Half};
pub use number_rows::NumberRows;
pub use python_step::PythonStep;
pub use shared::Shared;
pub use single_row::SingleRow;
