//! A list of flags, each read from every row as numbers or as text.

use std::borrow::Cow;

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::Int32Type,
};
use levelset_model::{category::plain_spelling, limits::LARGEST};
use levelset_store::{Result, Table, WireSchema};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    rows::counts::RowCounts,
    scan::{
        binding::{Binder, Bound, Use},
        check::Checker,
        inputs::{Scan, ScanSpec},
        options::SourceOptions,
    },
};

/// What a field is for. That decides its flag, the values that it may have, and whether a row may lack it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Score,
    Value,
    Feature,
    /// A number of a context.
    Coordinate,
    /// A number that makes groups, of which null is one.
    Bucketed,
    /// Null is a category too.
    Category,
    /// 0 or 1.
    Label,
    /// 0, 1 or null.
    LabelOrNull,
    Probability,
    PredictedWeight,
    RealisedWeight,
    /// A weight, or null.
    Rule,
    Instance,
    Left,
    Right,
    Id,
}

impl Role {
    fn flag(self) -> &'static str {
        match self {
            Role::Score => "--score",
            Role::Value => "--value",
            Role::Feature => "--features",
            Role::Coordinate | Role::Bucketed | Role::Category => "--by",
            Role::Label | Role::RealisedWeight => "--label",
            Role::LabelOrNull => "--labels",
            Role::Probability | Role::PredictedWeight => "--prediction",
            Role::Rule => "--rule",
            Role::Instance => "--instance",
            Role::Left => "--left",
            Role::Right => "--right",
            Role::Id => "--row-id",
        }
    }

    fn is_text(self) -> bool {
        matches!(self, Role::Category | Role::Instance | Role::Left | Role::Right | Role::Id)
    }

    fn is_needed(self) -> bool {
        !matches!(self, Role::Bucketed | Role::Category | Role::LabelOrNull | Role::Rule)
    }

    /// A field in this role. `text` is a column's name, or SQL.
    pub fn of(self, text: &str) -> Field {
        Field { role: self, text: text.to_owned() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    pub role: Role,
    pub text: String,
}

/// Which fields to read, of which rows.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FieldSpec {
    scan: ScanSpec,
    fields: Vec<Field>,
}

impl FieldSpec {
    pub fn new(source: &SourceOptions, table: &Table, fields: Vec<Field>) -> Self {
        Self { scan: plain_scan(source, table), fields }
    }

    pub fn binder<'a>(&self, table: Option<&'a Table>) -> Binder<'a> {
        Binder::new(&self.scan.schema.0, table)
    }

    pub fn bind(&self, mut binder: Binder) -> Result<(Scan, Fields)> {
        let fields = Fields::bind(&self.fields, &mut binder)?;
        Ok((Scan::without_prediction(&self.scan, binder)?, fields))
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }
}

/// The source's filter and row ids, and nothing else.
pub(crate) fn plain_scan(source: &SourceOptions, table: &Table) -> ScanSpec {
    ScanSpec {
        schema: WireSchema(table.schema.clone()),
        filter: source.filter.clone(),
        row_id: source.row_id.clone(),
        skip_invalid: source.skip_invalid,
        prediction: String::new(),
        risk_prediction: None,
        is_probability: false,
        features: Vec::new(),
        embeddings: Vec::new(),
    }
}

pub(crate) struct Fields(Vec<(Role, Bound)>);

/// One field of a slice's rows.
pub(crate) enum Values {
    /// NaN is null.
    Numbers(Vec<f64>),
    Texts(Texts),
}

pub(crate) struct Texts {
    dictionary: ArrayRef,
    is_category: bool,
}

impl Texts {
    /// A category has one spelling, whatever type holds it. Keys that are spelt differently are different.
    pub fn get(&self, row: usize) -> Option<Cow<'_, str>> {
        let dictionary = self.dictionary.as_dictionary::<Int32Type>();
        let texts = dictionary.values().as_string::<i32>();
        let text = dictionary.key(row).filter(|&key| texts.is_valid(key)).map(|key| texts.value(key))?;
        Some(if self.is_category { plain_spelling(text) } else { text.into() })
    }
}

impl Values {
    /// A number's bits, or a text's hash. Null text is 0.
    pub fn word(&self, row: usize, seed: u64) -> u64 {
        match self {
            Values::Numbers(numbers) => numbers[row].to_bits(),
            Values::Texts(texts) => texts.get(row).map_or(0, |text| xxh3_64_with_seed(text.as_bytes(), seed)),
        }
    }
}

impl Fields {
    pub fn bind(fields: &[Field], binder: &mut Binder) -> Result<Self> {
        let bind = |&Field { role, ref text }: &Field| {
            Ok((role, binder.bind(role.flag(), text, if role.is_text() { Use::Category } else { Use::Number })?))
        };
        fields.iter().map(bind).collect::<Result<_>>().map(Self)
    }

    /// Each field's values, and whether each row has all that it needs. The rows are added to `counts`.
    pub fn read(&self, checker: &mut Checker, counts: &mut RowCounts) -> Result<(Vec<Values>, Vec<bool>)> {
        let fields: Vec<Values> =
            self.0.iter().map(|(role, bound)| read(*role, bound, checker)).collect::<Result<_>>()?;
        let mut usable = vec![true; checker.slice.len()];
        let count = |usable: &[bool]| usable.iter().map(|&usable| u64::from(usable)).sum::<u64>();
        checker.invalid.iter().for_each(|&row| usable[row] = false);
        let (read, valid) = (usable.len() as u64, count(&usable));
        for (values, _) in fields.iter().zip(&self.0).filter(|(_, (role, _))| role.is_needed()) {
            match values {
                Values::Numbers(numbers) => {
                    usable.iter_mut().zip(numbers).for_each(|(usable, own)| *usable &= !own.is_nan())
                }
                Values::Texts(texts) => {
                    usable.iter_mut().zip(0..).for_each(|(usable, row)| *usable &= texts.get(row).is_some())
                }
            }
        }
        counts.add(read, valid - count(&usable), 0, read - valid);
        Ok((fields, usable))
    }
}

fn read(role: Role, bound: &Bound, checker: &mut Checker) -> Result<Values> {
    if role.is_text() {
        return Ok(Values::Texts(Texts {
            dictionary: bound.categories(checker.slice)?,
            is_category: role == Role::Category,
        }));
    }
    let mend = |_: &str| match role {
        Role::Coordinate | Role::Bucketed => {
            format!(". If its values are categories, fit with --categorical '{}'", bound.text)
        }
        Role::Label | Role::LabelOrNull => ". An anomaly is 1 or true, and a normal row 0 or false".to_owned(),
        _ => String::new(),
    };
    let numbers = match role {
        Role::Label | Role::LabelOrNull => {
            let fault = |_| "is neither 1, for an anomaly, nor 0, for a normal row".to_owned();
            checker.numbers(bound, |value| value == 0.0 || value == 1.0, fault, mend)
        }
        Role::Probability => checker.probabilities(bound, |_| "is not a probability".to_owned(), mend),
        _ => checker.numbers(
            bound,
            |value| value.abs() <= LARGEST,
            |_| format!("is not a finite number within ±{LARGEST:e}"),
            mend,
        ),
    };
    numbers.map(Values::Numbers)
}
