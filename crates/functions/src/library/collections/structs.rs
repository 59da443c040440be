//! Building structs, and reaching into structs, arrays and maps.

use arrow::array::{ArrayRef, AsArray};
use keyfold_types::{DataType, Error, Field, Result, Schema, Semantics, quote, same_name};

use crate::binding::Param::{Any, Int};
use crate::binding::{Call, invoke, listed};
use crate::kernel::{Args, Lists, make_struct_array, with_nulls};
use crate::registry::{Function, function, internal, lookup};
use crate::{CastMode, Typed};

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "struct",
        "A struct of the values, with fields named after the columns.",
    )
    .takes(&[Any])
    .optional(1)
    .variadic()
    .never_null()
    .binds(|c| {
        let fields = c
            .args
            .drain(..)
            .map(|arg| (arg.expr.try_as_col().map(|_| arg.name.clone()), arg));
        make_struct(fields.collect(), c.semantics)
    })
    .runs(|a| make_struct_array(a.arrow_result, a.columns()?, a.rows, None)),
    function("named_struct", "A struct, from names and values in turn.")
        .takes(&[Any])
        .optional(1)
        .variadic()
        .binds(bind_named),
    internal("field")
        .takes(&[Any, Int])
        .binds(bind_field)
        .runs(|a| field(&a.values[0], a.ints(1)[0] as usize)),
    internal("field_of_each")
        .takes(&[Any, Int])
        .binds(bind_field)
        .runs(field_of_each),
];

/// A struct of the values. A field without a name is called `col1`, `col2` and so on.
pub fn make_struct(fields: Vec<(Option<String>, Typed)>, semantics: &Semantics) -> Result<Typed> {
    let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
    let fields = std::iter::zip(names, &values)
        .enumerate()
        .map(|(index, (name, value))| {
            Field::new(
                name.unwrap_or_else(|| format!("col{}", index + 1)),
                value.data_type.clone(),
                value.nullable,
            )
        });
    let (data_type, name) = (
        DataType::structure(fields),
        format!("struct({})", listed(&values)),
    );
    let mut call = Call::new(
        lookup("struct")?,
        "struct",
        values,
        CastMode::of(semantics),
        semantics,
    );
    Ok(call.finish(data_type)?.named(name))
}

fn bind_named(c: &mut Call) -> Result<Typed> {
    if c.args.len() % 2 == 1 {
        return Err(c.wrong_count("an even number of"));
    }
    let field = |pair: &[Typed]| match pair[0].constant_string()? {
        Some(name) => Ok((Some(name), pair[1].clone())),
        None => Err(c.mismatch(
            "DATATYPE_MISMATCH.CREATE_NAMED_STRUCT_WITHOUT_FOLDABLE_STRING",
            "each name must be a constant string",
        )),
    };
    make_struct(
        c.args.chunks(2).map(field).collect::<Result<_>>()?,
        c.semantics,
    )
}

/// The fields of a struct, or of the structs in an array.
fn fields_of(data_type: &DataType) -> Option<&Schema> {
    match data_type {
        DataType::Struct(fields) => Some(fields),
        DataType::Array { element, .. } if matches!(**element, DataType::Struct(_)) => {
            fields_of(element)
        }
        _ => None,
    }
}

/// One field of a struct, or an array of that field for an array of structs.
pub fn struct_field(base: Typed, index: usize, semantics: &Semantics) -> Result<Typed> {
    let kernel = if let DataType::Struct(_) = base.data_type {
        "field"
    } else {
        "field_of_each"
    };
    invoke(
        kernel,
        vec![base, Typed::int(index as i32)],
        CastMode::of(semantics),
        semantics,
    )
}

fn bind_field(c: &mut Call) -> Result<Typed> {
    let index = c.args[1].literal_integer().unwrap_or_default() as usize;
    let field = fields_of(&c.args[0].data_type).and_then(|fields| fields.get(index));
    let field = field.cloned().ok_or_else(|| c.unexpected(0, "a struct"))?;
    c.name = format!("{}.{}", c.args[0].name, field.name);
    if let DataType::Array { contains_null, .. } = c.args[0].data_type {
        return c.finish(DataType::array(
            field.data_type,
            contains_null || field.nullable,
        ));
    }
    c.nullable = Some(c.args[0].nullable || field.nullable);
    c.finish(field.data_type)
}

/// A field is null wherever its struct is.
fn field(structs: &ArrayRef, index: usize) -> Result<ArrayRef> {
    with_nulls(structs.as_struct().column(index), structs.nulls())
}

fn field_of_each(a: &Args) -> Result<ArrayRef> {
    let lists = Lists::of(&a.values[0]);
    lists.refilled(
        a.arrow_result,
        field(&lists.elements, a.ints(1)[0] as usize)?,
        a.nulls.clone(),
    )
}

fn position(fields: &Schema, name: &str, semantics: &Semantics) -> Result<usize> {
    let mut found = (0..fields.len())
        .filter(|index| same_name(&fields[*index].name, name, semantics.case_sensitive));
    let all = || fields.names().map(quote).collect::<Vec<_>>().join(", ");
    match (found.next(), found.next()) {
        (Some(index), None) => Ok(index),
        (None, _) => Err(Error::analysis(
            "FIELD_NOT_FOUND",
            format!("The struct has no field {}.", quote(name)),
        )
        .with_parameter("fieldName", quote(name))
        .with_hint(format!("Its fields are {}.", all()))),
        _ => Err(Error::analysis(
            "AMBIGUOUS_REFERENCE_TO_FIELDS",
            format!("The struct has several fields {}.", quote(name)),
        )
        .with_hint("Cast it to a struct whose fields have different names.")),
    }
}

/// `base.key` or `base[key]`: a struct's field, an array's element counted from 0, or a map's
/// value.
pub fn extract(base: Typed, key: Typed, semantics: &Semantics) -> Result<Typed> {
    let is_name = key.data_type == DataType::String;
    if let Some(fields) = fields_of(&base.data_type)
        && let Some(name) = key.constant_string()?
    {
        let (index, whole) = (
            position(fields, &name, semantics)?,
            format!("{}.{name}", base.name),
        );
        return Ok(struct_field(base, index, semantics)?.named(whole));
    }
    let name = format!("{}[{}]", base.name, key.name);
    let function = match base.data_type {
        DataType::Array { .. } => "subscript",
        DataType::Map { .. } => "element_at",
        DataType::Null => return Ok(Typed::null(DataType::Null).named(name)),
        DataType::Struct(_) => {
            let why = if is_name {
                "is not a constant"
            } else {
                "is not a string"
            };
            return Err(Error::analysis(
                "INVALID_EXTRACT_FIELD_TYPE",
                format!("The field name \"{}\" {why}.", key.name),
            )
            .with_hint("Name a struct's field with a string literal."));
        }
        _ => {
            let message = format!(
                "Nothing can be taken from \"{}\", which is {}.",
                base.name,
                base.data_type.sql()
            );
            return Err(
                Error::analysis("INVALID_EXTRACT_BASE_FIELD_TYPE", message).with_hint(
                    "Only a struct, an array or a map has parts. Put backticks around a column \
                     name with a dot.",
                ),
            );
        }
    };
    Ok(invoke(
        function,
        vec![base, key],
        CastMode::of(semantics),
        semantics,
    )?
    .named(name))
}

/// The struct with the field at `path` added or replaced, or dropped if there is no `value`.
pub fn with_field(
    base: Typed,
    path: &[String],
    value: Option<Typed>,
    semantics: &Semantics,
) -> Result<Typed> {
    let change = value.as_ref().map_or("dropfield()".into(), |value| {
        format!("WithField({})", value.name)
    });
    let name = format!("update_fields({}, {change})", base.name);
    let mismatch = |condition, why: &str| {
        Error::analysis(condition, format!("Cannot resolve \"{name}\": {why}."))
            .with_hint("Check the column's type with printSchema().")
    };
    let (DataType::Struct(schema), [first, rest @ ..]) = (&base.data_type, path) else {
        return Err(mismatch(
            "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
            "it is not a struct",
        ));
    };
    let value = match rest {
        [] => value,
        _ => Some(with_field(
            struct_field(base.clone(), position(schema, first, semantics)?, semantics)?,
            rest,
            value,
            semantics,
        )?),
    };
    let is_target = |field: &Field| same_name(&field.name, first, semantics.case_sensitive);
    let target = value.map(|value| (Some(first.clone()), value));
    let mut fields = Vec::new();
    for (index, field) in schema.iter().enumerate() {
        if is_target(field) {
            fields.extend(target.clone());
        } else {
            let kept = Typed {
                nullable: field.nullable,
                ..struct_field(base.clone(), index, semantics)?
            };
            fields.push((Some(field.name.clone()), kept));
        }
    }
    if !schema.iter().any(is_target) {
        fields.extend(target);
    }
    if fields.is_empty() {
        return Err(mismatch(
            "DATATYPE_MISMATCH.CANNOT_DROP_ALL_FIELDS",
            "no field would be left",
        ));
    }
    let mut changed = make_struct(fields, semantics)?;
    if base.nullable {
        let present = crate::call("isnotnull", vec![base], semantics)?;
        changed = crate::call("when", vec![present, changed], semantics)?;
    }
    Ok(changed.named(name))
}
