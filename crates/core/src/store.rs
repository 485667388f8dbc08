//! Named arrays: what a model writes to its file and reads back.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use bytemuck::Pod;
use safetensors::Dtype;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// A number that can be stored.
pub trait Element: Pod {
    const DTYPE: Dtype;
}

macro_rules! elements {
    ($($number:ty => $dtype:ident),*) => {
        $(impl Element for $number {
            const DTYPE: Dtype = Dtype::$dtype;
        })*
    };
}

elements!(u8 => U8, u32 => U32, u64 => U64, i64 => I64, half::f16 => F16, f32 => F32);

#[derive(Debug, Default)]
pub struct Store {
    /// Of the file that it was read from.
    pub format_version: u32,
    pub(crate) bytes: Vec<u8>,
    pub(crate) arrays: BTreeMap<String, (Dtype, Range<usize>)>,
}

impl Store {
    /// That of the file that it was read from.
    pub fn digest(&self) -> String {
        crate::model_file::digest(&self.bytes)
    }

    /// Of all its arrays, in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn writer(&mut self) -> Writer<'_> {
        Writer { store: self, prefix: String::new() }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { store: self, prefix: String::new() }
    }
}

pub struct Writer<'a> {
    store: &'a mut Store,
    prefix: String,
}

impl Writer<'_> {
    /// A writer whose names begin with `name`.
    pub fn scope(&mut self, name: impl Display) -> Writer<'_> {
        Writer { prefix: format!("{}{name}.", self.prefix), store: self.store }
    }

    pub fn put<T: Element>(&mut self, name: &str, values: &[T]) {
        let start = self.store.bytes.len();
        self.store.bytes.extend_from_slice(bytemuck::cast_slice(values));
        let entry = (T::DTYPE, start..self.store.bytes.len());
        self.store.arrays.insert(format!("{}{name}", self.prefix), entry);
    }

    /// For plain structures whose size is a multiple of four bytes.
    pub fn put_records<T: Pod>(&mut self, name: &str, records: &[T]) {
        self.put::<u32>(name, bytemuck::cast_slice(records));
    }

    /// For small structured values. They must hold no NaN or infinity, which JSON lacks.
    pub fn put_json(&mut self, name: &str, value: &impl Serialize) {
        let json = serde_json::to_vec(value).expect("model parts have text keys");
        self.put(name, &json);
    }
}

pub struct Reader<'a> {
    store: &'a Store,
    prefix: String,
}

impl<'a> Reader<'a> {
    pub fn scope(&self, name: impl Display) -> Reader<'a> {
        Reader { store: self.store, prefix: format!("{}{name}.", self.prefix) }
    }

    pub fn format_version(&self) -> u32 {
        self.store.format_version
    }

    fn bytes(&self, name: &str, dtype: Dtype) -> Result<&'a [u8]> {
        let name = format!("{}{name}", self.prefix);
        match self.store.arrays.get(&name) {
            Some((found, range)) if *found == dtype => Ok(&self.store.bytes[range.clone()]),
            _ => Err(Error::damaged(format!("it lacks {name}"))),
        }
    }

    pub fn get<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(self.bytes(name, T::DTYPE)?))
    }

    pub fn get_records<T: Pod>(&self, name: &str) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(self.bytes(name, Dtype::U32)?))
    }

    /// An array whose length must be the product of `shape`.
    pub fn get_shaped<T: Element>(&self, name: &str, shape: &[usize]) -> Result<Vec<T>> {
        let values = self.get(name)?;
        let wanted = shape.iter().try_fold(1_usize, |size, &side| size.checked_mul(side));
        match wanted == Some(values.len()) {
            true => Ok(values),
            false => Err(Error::damaged(format!("{}{name} has the wrong size", self.prefix))),
        }
    }

    /// An array of `shape` that holds no NaN or infinity.
    pub fn get_finite(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let values: Vec<f32> = self.get_shaped(name, shape)?;
        match values.iter().all(|value| value.is_finite()) {
            true => Ok(values),
            false => Err(Error::damaged(format!("{}{name} is not finite", self.prefix))),
        }
    }

    /// Positions in a list of `bound` items.
    pub fn get_indices(&self, name: &str, bound: usize) -> Result<Vec<u32>> {
        let indices: Vec<u32> = self.get(name)?;
        match indices.iter().all(|&index| (index as usize) < bound) {
            true => Ok(indices),
            false => Err(Error::damaged(format!("{}{name} points nowhere", self.prefix))),
        }
    }

    pub fn get_json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_slice(self.bytes(name, Dtype::U8)?).map_err(Error::damaged)
    }
}
