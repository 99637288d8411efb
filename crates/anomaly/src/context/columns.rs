//! A row's context as a point for the kernel, and as codes of the categories that are too many for it.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::points::{Feature, point};

/// A column with more categories would use up the inducing points, so each of its categories gets a shift instead.
const MOST_IN_KERNEL: usize = 32;

/// The values of the context's columns.
#[derive(Clone, Copy)]
pub struct Contexts<'a> {
    pub numbers: &'a [Vec<f64>],
    pub categories: &'a [Vec<Option<&'a str>>],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CategoryColumn {
    /// A column's name, or SQL.
    pub name: String,
    /// A category's code is its position here. Null is a category too.
    pub(super) values: Vec<Option<String>>,
}

impl CategoryColumn {
    pub(super) fn new(name: &str, texts: &[Option<&str>]) -> Self {
        let mut values = texts.to_vec();
        values.sort_unstable();
        values.dedup();
        Self { name: name.to_owned(), values: values.into_iter().map(|value| value.map(str::to_owned)).collect() }
    }

    pub(super) fn is_in_kernel(&self) -> bool {
        self.values.len() <= MOST_IN_KERNEL
    }
}

pub(super) struct Context {
    /// The scaled numbers, and then the codes of the categories that are in the kernel.
    pub point: Vec<f64>,
    /// The codes of the other categories.
    pub codes: Vec<usize>,
}

pub(super) struct Encoder<'a> {
    numbers: &'a [Feature],
    categories: Vec<(&'a CategoryColumn, HashMap<Option<&'a str>, usize>)>,
}

impl<'a> Encoder<'a> {
    pub fn new(numbers: &'a [Feature], categories: &'a [CategoryColumn]) -> Self {
        let coded =
            |column: &'a CategoryColumn| (column, column.values.iter().map(Option::as_deref).zip(0..).collect());
        Self { numbers, categories: categories.iter().map(coded).collect() }
    }

    /// A category that is not listed gets the code after the last, and adds one to its column in `unseen`.
    pub fn encode(&self, contexts: Contexts<'a>, row: usize, unseen: &mut [u64]) -> Context {
        let mut context = Context { point: point(self.numbers, contexts.numbers, row), codes: Vec::new() };
        for (((column, codes), texts), unseen) in self.categories.iter().zip(contexts.categories).zip(unseen) {
            let code = codes.get(&texts[row]).copied().unwrap_or(column.values.len());
            *unseen += u64::from(code == column.values.len());
            if column.is_in_kernel() { context.point.push(code as f64) } else { context.codes.push(code) }
        }
        context
    }
}
