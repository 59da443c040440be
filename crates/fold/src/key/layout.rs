//! How the key columns of one fold become keys, and keys become columns again.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use keyfold_types::{Error, Result, normalize};

use super::packing::Field;
use super::{Digits, Domain, Interner, Keys, Packing, Word, by_form, spelling};
use crate::column::{Codec, Integers, Lane, Number, Shape, same_dictionary, with_integers};

#[derive(Clone)]
pub(crate) struct KeyColumn {
    pub data_type: DataType,
    /// The type in which it arrives.
    pub stored: DataType,
    pub domain: Domain,
    /// For text that arrives dictionary-coded.
    pub interner: Option<Arc<Interner>>,
}

pub(crate) struct Layout {
    columns: Vec<KeyColumn>,
    codecs: Vec<Codec>,
    packing: Option<Packing>,
    /// Whether keys are spelled out although there is a packing. The first batch settles it.
    spells_all: OnceLock<bool>,
}

impl Layout {
    pub fn new(columns: Vec<KeyColumn>) -> Result<Self> {
        let field = |column: &KeyColumn| match &column.interner {
            Some(interner) => Some(Field::between(0, interner.max_codes() as i64 - 1)),
            None => Field::of(&column.stored, &column.domain),
        };
        let fields: Option<Vec<Field>> = columns.iter().map(field).collect();
        let codecs = columns.iter().map(|column| Codec::new(&column.data_type));
        Ok(Self {
            codecs: codecs.collect::<Result<_>>()?,
            packing: fields.and_then(Packing::new),
            spells_all: OnceLock::new(),
            columns,
        })
    }

    pub fn len(&self) -> usize {
        self.columns.len()
    }

    pub fn key_types(&self) -> impl Iterator<Item = DataType> {
        self.columns.iter().map(|column| column.data_type.clone())
    }

    /// `None` if every key is spelled out.
    pub fn packing(&self) -> Option<&Packing> {
        self.packing.as_ref()
    }

    /// The packing and the digits of `columns`. `None` if every key is spelled out, as it is when
    /// an interner gives up on the first batch.
    ///
    /// The answer is the same for all batches and threads. Null text packs even then, so a key
    /// would otherwise have two forms, and be two groups.
    pub fn digits_to_pack(
        &self,
        encoder: &mut Encoder,
        columns: &[ArrayRef],
    ) -> Result<Option<(&Packing, Vec<Digits>)>> {
        let (Some(packing), None | Some(false)) = (self.packing(), self.spells_all.get()) else {
            return Ok(None);
        };
        let digits = encoder.digits(self, columns)?;
        let spells_all = self.spells_all.get_or_init(|| {
            let mut interners = self.columns.iter().filter_map(|it| it.interner.as_ref());
            interners.any(|interner| interner.has_given_up())
        });
        Ok((!spells_all).then_some((packing, digits)))
    }

    pub fn spell(&self, columns: &[ArrayRef]) -> Result<Keys> {
        Ok(Keys::spelled(spelling::spell(&self.codecs, columns)?))
    }

    /// The key columns. If `compact`, interned text stays coded.
    pub fn columns(&self, keys: &Keys, compact: bool) -> Result<Vec<ArrayRef>> {
        by_form!(keys,
            words => (0..self.len()).map(|index| self.unpack(words, index, compact)).collect(),
            (_, bytes) => spelling::read(&self.codecs, bytes)
        )
    }

    fn unpack<W: Word>(&self, words: &[W], index: usize, compact: bool) -> Result<ArrayRef> {
        let packing = self
            .packing()
            .ok_or_else(|| Error::internal("packed keys without a packing"))?;
        let (column, codec) = (&self.columns[index], &self.codecs[index]);
        if column.interner.is_none() && codec.shape() != Shape::Fixed(4) {
            let (values, nulls) = packing.unpack(words, index, |value| value);
            return i64::array(values, nulls, &column.data_type);
        }
        let (values, nulls) = packing.unpack(words, index, |value| value as u32);
        let Some(interner) = &column.interner else {
            return codec.decode(Lane::fixed(4, values.into(), nulls));
        };
        let (codes, dictionary) = (
            UInt32Array::new(values.into(), nulls),
            interner.dictionary()?,
        );
        match compact {
            true => Ok(Arc::new(DictionaryArray::try_new(codes, dictionary)?)),
            false => Ok(take(&dictionary, &codes, None)?),
        }
    }
}

/// One thread's memory of the dictionaries that it has met last.
#[derive(Default)]
pub(crate) struct Encoder {
    /// For each column, a dictionary and the interned code of each of its entries.
    translations: Vec<Option<(ArrayRef, Vec<i32>)>>,
}

impl Encoder {
    /// The key columns as integers. Only for a layout that has a packing.
    pub fn digits(&mut self, layout: &Layout, columns: &[ArrayRef]) -> Result<Vec<Digits>> {
        self.translations.resize(layout.len(), None);
        let mut digits = Vec::with_capacity(layout.len());
        for (index, array) in columns.iter().enumerate() {
            let values = match &layout.columns[index].interner {
                Some(interner) => self.intern(index, interner, array)?,
                None => Integers::of(&normalize(array)?)?,
            };
            digits.push(Digits::new(values, array.logical_nulls()));
        }
        Ok(digits)
    }

    fn intern(&mut self, column: usize, interner: &Interner, array: &ArrayRef) -> Result<Integers> {
        let Some(coded) = array.as_any_dictionary_opt() else {
            return Ok(Integers::I32(interner.codes(array).into()));
        };
        let codes = Integers::of(&coded.keys().slice(0, array.len()))?;
        let dictionary = coded.values();
        if interner.is_given(dictionary) {
            return Ok(codes);
        }
        let last = &mut self.translations[column];
        last.take_if(|(known, _)| !same_dictionary(known, dictionary));
        let (_, translation) =
            last.get_or_insert_with(|| (Arc::clone(dictionary), interner.codes(dictionary)));
        // The code under a null may be anything.
        let translate = |code: usize| translation.get(code).copied().unwrap_or_default();
        let translated = with_integers!(codes, codes => codes.iter().map(|&code| translate(code as usize)).collect());
        Ok(Integers::I32(translated))
    }
}
