//! The columns that make groups, and the small code that each row gets for each of them.

use arrow::{
    array::{Array, AsArray, StringArray},
    datatypes::{Float64Type, Int32Type},
};
use serde::{Deserialize, Serialize};

use crate::category::Spellings;

/// A row's category, bucket or membership in one column, as a small number.
pub type Code = u16;

/// Null in a column, or "not a member" of a named group. Values and buckets count from 1.
pub const NULL_CODE: Code = 0;

/// The most values or edges that a column may list.
pub const MAX_VALUES: usize = 4096;

/// A column that patches can name, with the values or bucket edges that the fit chose for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Column {
    /// The code after the last value stands for every other value.
    Categorical {
        name: String,
        values: Vec<String>,
    },
    /// A bucket runs from one edge to just under the next. `whole` says that the fit saw only whole numbers.
    Numeric {
        name: String,
        edges: Vec<f64>,
        whole: bool,
    },
    Group {
        name: String,
        sql: String,
    },
}

impl Column {
    /// The column's name in the input, its SQL, or the name of the group.
    pub fn name(&self) -> &str {
        match self {
            Column::Categorical { name, .. } | Column::Numeric { name, .. } | Column::Group { name, .. } => name,
        }
    }

    pub(crate) fn name_mut(&mut self) -> &mut String {
        match self {
            Column::Categorical { name, .. } | Column::Numeric { name, .. } | Column::Group { name, .. } => name,
        }
    }

    /// How many different codes its rows can have, null included.
    pub fn code_count(&self) -> usize {
        match self {
            Column::Categorical { values, .. } => values.len() + 2,
            Column::Numeric { edges, .. } => edges.len() + 2,
            Column::Group { .. } => 2,
        }
    }

    /// The code of values that the column does not list.
    pub fn other_code(&self) -> Option<Code> {
        matches!(self, Column::Categorical { .. }).then(|| (self.code_count() - 1) as Code)
    }

    pub(crate) fn is_sound(&self) -> bool {
        let rising = match self {
            Column::Numeric { edges, .. } => edges.is_sorted_by(|a, b| a < b),
            _ => true,
        };
        rising && self.code_count() <= MAX_VALUES + 2
    }
}

/// Turns a column's values into codes.
pub enum Coder {
    Categorical(Categories),
    Numeric(Vec<f64>),
    Group,
}

impl Coder {
    /// The coder for this column's values or edges.
    pub fn new(column: &Column) -> Self {
        match column {
            Column::Categorical { values, .. } => Coder::Categorical(Categories::new(values)),
            Column::Numeric { edges, .. } => Coder::Numeric(edges.clone()),
            Column::Group { .. } => Coder::Group,
        }
    }

    /// # Panics
    /// Unless categories come as `Utf8` (plain, or with `Int32` keys), numbers as `Float64` and groups as `Boolean`.
    pub fn encode(&self, array: &dyn Array) -> Vec<Code> {
        let mut codes: Vec<Code> = match self {
            Coder::Categorical(categories) => categories.encode(array),
            Coder::Numeric(edges) => buckets(array.as_primitive::<Float64Type>().values(), edges),
            Coder::Group => array.as_boolean().values().iter().map(Code::from).collect(),
        };
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            (!nulls.inner()).set_indices().for_each(|row| codes[row] = NULL_CODE);
        }
        codes
    }
}

/// A binary search for each value. Eight go in step, so that the processor overlaps them.
fn buckets(values: &[f64], edges: &[f64]) -> Vec<Code> {
    // No value is at or above NaN.
    let mut padded = [&[f64::NEG_INFINITY], edges].concat();
    padded.resize(padded.len().next_power_of_two(), f64::NAN);
    let mask = padded.len() - 1;
    let search = |values: &[f64; 8]| {
        let (mut places, mut step) = ([0; 8], padded.len() / 2);
        while step > 0 {
            for (place, &value) in places.iter_mut().zip(values) {
                *place =
                    std::hint::select_unpredictable(value >= padded[(*place + step) & mask], *place + step, *place);
            }
            step /= 2;
        }
        std::array::from_fn::<_, 8, _>(|at| if values[at].is_nan() { NULL_CODE } else { places[at] as Code + 1 })
    };
    let (runs, rest) = values.as_chunks();
    let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0.0));
    let mut codes = runs.iter().chain([&last]).map(search).collect::<Vec<_>>().into_flattened();
    codes.truncate(values.len());
    codes
}

pub struct Categories {
    listed: Spellings,
    other: Code,
}

impl Categories {
    fn new(values: &[String]) -> Self {
        Self { listed: Spellings::new(values), other: values.len() as Code + 1 }
    }

    fn code(&self, values: &StringArray, index: usize) -> Code {
        if values.is_null(index) { NULL_CODE } else { self.code_of(values.value(index)) }
    }

    pub(crate) fn code_of(&self, value: &str) -> Code {
        self.listed.find(value).map_or(self.other, |position| position as Code + 1)
    }

    fn encode(&self, array: &dyn Array) -> Vec<Code> {
        let Some(dictionary) = array.as_dictionary_opt::<Int32Type>() else {
            return (0..array.len()).map(|row| self.code(array.as_string(), row)).collect();
        };
        let values = dictionary.values().as_string();
        if values.len() <= array.len() / 8 {
            let codes = Vec::from_iter((0..values.len()).map(|index| self.code(values, index)));
            let keys = dictionary.keys().values().iter();
            return keys.map(|&key| codes.get(key as usize).copied().unwrap_or(NULL_CODE)).collect();
        }
        // A dictionary can be far longer than the batch, so only the entries in use are looked up.
        let mut known = vec![Code::MAX; values.len()];
        let code_of = |&key: &i32| match known.get_mut(key as usize) {
            Some(code) => {
                if *code == Code::MAX {
                    *code = self.code(values, key as usize);
                }
                *code
            }
            None => NULL_CODE,
        };
        dictionary.keys().values().iter().map(code_of).collect()
    }
}
