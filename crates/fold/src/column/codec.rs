//! Any Arrow column to a lane and back. Flat types are not copied.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, NullArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use keyfold_types::{Error, Result};

use super::{Lane, Shape, canonical, text_of};

#[derive(Clone, Debug)]
pub(crate) struct Codec {
    data_type: DataType,
    shape: Shape,
    /// For nested types, whose cells are Arrow's row format.
    rows: Option<Arc<RowConverter>>,
}

impl Codec {
    pub fn new(data_type: &DataType) -> Result<Self> {
        let (shape, nested) = match (data_type, data_type.primitive_width()) {
            (DataType::Boolean | DataType::Null, _) => (Shape::Fixed(1), false),
            (DataType::FixedSizeBinary(width), _) => (Shape::Fixed(*width as usize), false),
            (_, Some(width)) => (Shape::Fixed(width), false),
            (DataType::Utf8View | DataType::BinaryView, _) => (Shape::Varying, false),
            _ => (Shape::Varying, true),
        };
        let converter = || RowConverter::new(vec![SortField::new(data_type.clone())]);
        Ok(Self {
            data_type: data_type.clone(),
            shape,
            rows: nested.then(converter).transpose()?.map(Arc::new),
        })
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// `array` may be in a compact form of the codec's type.
    pub fn encode(&self, array: &ArrayRef) -> Result<Lane> {
        let array = canonical(array, &self.data_type)?;
        let nulls = array.logical_nulls();
        Ok(match (&self.data_type, self.shape, &self.rows) {
            (_, _, Some(converter)) => {
                let rows = converter.convert_columns(&[Arc::clone(&array)])?;
                let cells = (0..array.len()).map(|i| array.is_valid(i).then(|| rows.row(i).data()));
                Lane::of_cells(Shape::Varying, cells)?
            }
            (DataType::Null, ..) => Lane::fixed(1, vec![0u8; array.len()].into(), nulls),
            (DataType::Boolean, ..) => {
                let bytes: Vec<u8> = array.as_boolean().values().iter().map(u8::from).collect();
                Lane::fixed(1, Buffer::from_vec(bytes), nulls)
            }
            (DataType::Utf8View, ..) => {
                Lane::Varying(array.as_string_view().clone().to_binary_view())
            }
            (_, Shape::Varying, _) => Lane::Varying(array.as_binary_view().clone()),
            (_, Shape::Fixed(width), _) => {
                let data = array.to_data();
                let cells =
                    data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
                Lane::fixed(width, cells, nulls)
            }
        })
    }

    /// `lane` must hold cells that this codec encoded.
    pub fn decode(&self, lane: Lane) -> Result<ArrayRef> {
        let (rows, nulls) = (lane.len(), lane.nulls().cloned());
        Ok(match (&self.data_type, lane, &self.rows) {
            (_, lane, Some(converter)) => self.decode_nested(&lane, converter)?,
            (DataType::Null, ..) => Arc::new(NullArray::new(rows)),
            (DataType::Boolean, lane, _) => {
                let bytes = lane.data();
                let values = BooleanBuffer::collect_bool(rows, |row| bytes[row] != 0);
                Arc::new(BooleanArray::new(values, nulls))
            }
            (DataType::Utf8View, Lane::Varying(bytes), _) => Arc::new(text_of(bytes)),
            (_, Lane::Varying(bytes), _) => Arc::new(bytes),
            (data_type, lane, _) => {
                let data = ArrayData::builder(data_type.clone()).len(rows).nulls(nulls);
                make_array(data.add_buffer(lane.buffer()).align_buffers(true).build()?)
            }
        })
    }

    fn decode_nested(&self, lane: &Lane, converter: &RowConverter) -> Result<ArrayRef> {
        let null =
            converter.convert_columns(&[arrow::array::new_null_array(&self.data_type, 1)])?;
        let parser = converter.parser();
        let rows = (0..lane.len()).map(|i| lane.cell(i).map_or(null.row(0), |b| parser.parse(b)));
        let column = converter.convert_rows(rows)?.pop();
        column.ok_or_else(|| Error::internal("a row converter gave no column"))
    }
}
