//! Choosing among values. A branch is only evaluated on the rows that take it.

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::ArrowNativeType;
use datafusion_expr::{Case, Expr};
use keyfold_types::{DataType, Result};

use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Any, Bool, Numeric, Text};
use crate::failure::runtime;
use crate::kernel::{Args, Values, primitive};
use crate::registry::{Function, function};

pub(super) const FUNCTIONS: &[Function] = &[
    function(
        "when",
        "The value after the first condition that holds, or else the last value.",
    )
    .takes(&[Any, Any])
    .variadic()
    .binds(bind_when),
    function(
        "if",
        "The second value if the condition holds, and otherwise the third.",
    )
    .takes(&[Bool, Any, Any])
    .binds(|c| {
        c.name = format!("(IF({}))", crate::binding::listed(&c.args));
        c.forward("when")
    }),
    function("coalesce", "The first value that is not null.")
        .takes(&[Any])
        .variadic()
        .strict_in(0)
        .binds(bind_coalesce)
        .runs(coalesce),
    function(
        "nvl ifnull",
        "The first value, or the second if that is null.",
    )
    .takes(&[Any, Any])
    .binds(|c| c.forward("coalesce")),
    function(
        "nvl2",
        "The second value if the first is not null, and otherwise the third.",
    )
    .takes(&[Any, Any, Any])
    .binds(|c| {
        c.args[0] = c.invoke_on("isnotnull", &[0])?;
        c.forward("when")
    }),
    function(
        "nullif",
        "The first value, or null if it equals the second.",
    )
    .takes(&[Any, Any])
    .binds(|c| {
        let equal = c.invoke_on("=", &[0, 1])?;
        c.invoke(
            "when",
            vec![equal, Typed::null(c.data_type(0)), c.args[0].clone()],
        )
    }),
    function("nullifzero", "The number, or null if it is zero.")
        .takes(&[Any])
        .binds(|c| with_zero(c, "nullif")),
    function("zeroifnull", "The number, or zero if it is null.")
        .takes(&[Any])
        .binds(|c| with_zero(c, "coalesce")),
    function("nanvl", "The first number, or the second if that is NaN.")
        .takes(&[Numeric, Numeric])
        .binds(|c| {
            if c.unify_all()? != DataType::Float {
                (0..2).try_for_each(|index| c.cast(index, &DataType::Double))?;
            }
            c.invoke(
                "when",
                vec![
                    c.invoke_on("isnan", &[0])?,
                    c.args[1].clone(),
                    c.args[0].clone(),
                ],
            )
        }),
    function("raise_error", "Fails with a message.")
        .takes(&[Text])
        .nullable()
        .binds(|c| c.finish(DataType::Null))
        .runs(|a| {
            let message = a.texts(0).get(0).unwrap_or("null");
            Err(runtime(
                "USER_RAISED_EXCEPTION",
                message,
                "The query raised this error itself.",
            )
            .with_parameter("errorMessage", message))
        }),
    function(
        "assert_true",
        "Null if the condition holds, and otherwise fails with a message.",
    )
    .takes(&[Bool, Text])
    .optional(1)
    .binds(|c| {
        if c.args.len() == 1 {
            c.args
                .push(Typed::string(&format!("'{}' is not true!", c.args[0].name)));
            c.name_after(2);
        }
        c.invoke(
            "when",
            vec![
                c.args[0].clone(),
                Typed::null(DataType::Null),
                c.invoke_on("raise_error", &[1])?,
            ],
        )
    }),
];

fn with_zero(c: &mut Call, name: &str) -> Result<Typed> {
    c.args.push(Typed::int(0));
    c.forward(name)
}

fn bind_when(c: &mut Call) -> Result<Typed> {
    let count = c.args.len();
    let has_else = count % 2 == 1;
    c.name = "CASE".into();
    for branch in c.args.chunks(2) {
        c.name += &match branch {
            [condition, value] => format!(" WHEN {} THEN {}", condition.name, value.name),
            _ => format!(" ELSE {}", branch[0].name),
        };
    }
    c.name += " END";
    (0..count - 1)
        .step_by(2)
        .try_for_each(|condition| c.require(condition, Bool))?;
    let values = (1..count).step_by(2).chain(has_else.then_some(count - 1));
    let data_type = c.unify(values.clone())?;
    let nullable = !has_else || values.into_iter().any(|value| c.args[value].nullable);
    // DataFusion turns a plain CASE of booleans into AND and OR, which evaluate every branch.
    let stays_lazy = data_type == DataType::Boolean
        && c.args[1..]
            .iter()
            .any(|arg| crate::kernel::may_fail(&arg.expr));
    let operand = stays_lazy.then(|| Box::new(datafusion_expr::lit(true)));
    let mut exprs = c.args.drain(..).map(|arg| Box::new(arg.expr));
    let mut otherwise = if has_else { exprs.next_back() } else { None };
    let mut branches: Vec<_> = std::iter::from_fn(|| exprs.next().zip(exprs.next())).collect();
    // A chain of `otherwise(when(...))` stays one level deep.
    if let Some(Expr::Case(rest)) = otherwise.as_deref_mut()
        && rest.expr == operand
    {
        branches.append(&mut rest.when_then_expr);
        otherwise = rest.else_expr.take();
    }
    Ok(Typed::new(
        Expr::Case(Case::new(operand, branches, otherwise)),
        data_type,
        nullable,
        "",
    ))
}

fn bind_coalesce(c: &mut Call) -> Result<Typed> {
    c.nullable = Some(c.args.iter().all(|arg| arg.nullable));
    let data_type = c.unify_all()?;
    if c.args[1..]
        .iter()
        .all(|arg| arg.is_trivial() || !crate::kernel::may_fail(&arg.expr))
    {
        return c.finish(data_type);
    }
    let mut branches = Vec::new();
    // The values of an inner `coalesce` join these, or a chain of them would double at each link.
    if let Expr::Case(inner) = &mut c.args[0].expr
        && inner.when_then_expr.iter().all(is_null_test)
        && inner
            .expr
            .as_deref()
            .is_none_or(|on| *on == datafusion_expr::lit(true))
        && let Some(last) = inner.else_expr.take()
    {
        for (test, value) in std::mem::take(&mut inner.when_then_expr) {
            branches.push(Typed::new(*test, DataType::Boolean, false, ""));
            branches.push(Typed::new(*value, data_type.clone(), true, ""));
        }
        c.args[0].expr = *last;
    }
    for index in 0..c.args.len() - 1 {
        branches.extend([c.invoke_on("isnotnull", &[index])?, c.args[index].clone()]);
    }
    branches.extend(c.args.pop());
    c.invoke("when", branches)
}

fn is_null_test((test, value): &(Box<Expr>, Box<Expr>)) -> bool {
    matches!(&**test, Expr::IsNotNull(tested) if tested == value)
}

fn coalesce(a: &Args) -> Result<ArrayRef> {
    let mut result = a.column(0)?;
    for index in 1..a.count() {
        let Some(present) = result.nulls().filter(|nulls| nulls.null_count() > 0) else {
            break;
        };
        result = match a.arrow_result.primitive_width() {
            Some(4) => filled::<i32>(a, &result, present, index)?,
            Some(8) => filled::<i64>(a, &result, present, index)?,
            Some(16) if a.result.is_numeric() => filled::<i128>(a, &result, present, index)?,
            _ => zip(
                &present.inner().clone().into(),
                &result,
                a.datum(index).as_ref(),
            )?,
        };
    }
    Ok(result)
}

/// Fills the gaps from an argument. Arrow's `zip` copies run by run, which is slow for short runs.
fn filled<T: ArrowNativeType>(
    a: &Args,
    gappy: &ArrayRef,
    present: &NullBuffer,
    index: usize,
) -> Result<ArrayRef> {
    let (mut values, others) = (Values::<T>::of(gappy).all().to_vec(), a.values::<T>(index));
    for row in (!present.inner()).set_indices() {
        values[row] = others[row];
    }
    let nulls = a.values[index]
        .nulls()
        .filter(|nulls| nulls.null_count() > 0);
    let nulls = nulls.map(|nulls| match nulls.len() == a.rows {
        true => NullBuffer::new(present.inner() | nulls.inner()),
        false => present.clone(),
    });
    primitive(a.arrow_result, values, nulls)
}

/// Null counts as false.
pub(super) fn without_nulls(mask: BooleanArray) -> BooleanArray {
    if mask.null_count() == 0 {
        mask
    } else {
        arrow::compute::prep_null_mask_filter(&mask)
    }
}
