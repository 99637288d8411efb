//! Each class's logged probability, and the label as a class.

use levelset_model::{
    Coder, Column, NULL_CODE,
    classes::{ClassSource, Classes},
    conformal::SUM_SLACK,
    simd::Wide,
};
use levelset_store::{Result, values};

use crate::scan::{
    binding::{Binder, Bound, Use},
    check::Checker,
    vectors::VectorReader,
};

const CLASSES_SHOWN: usize = 10;

pub(crate) enum ProbabilityReader {
    Columns(Vec<Bound>),
    /// With the number of classes.
    Vector(VectorReader, usize),
}

impl ProbabilityReader {
    pub fn new(classes: &Classes, binder: &mut Binder) -> Result<Self> {
        match &classes.probabilities {
            ClassSource::Columns(columns) => Self::of_columns(columns, binder),
            ClassSource::Vector(text) => {
                Ok(Self::Vector(VectorReader::of_classes(binder, text, &classes.names)?, classes.names.len()))
            }
        }
    }

    pub fn of_columns<'a>(texts: impl IntoIterator<Item = &'a String>, binder: &mut Binder) -> Result<Self> {
        let bind = |text: &String| binder.bind("--class-probability", text, Use::Number);
        texts.into_iter().map(bind).collect::<Result<_>>().map(Self::Columns)
    }

    /// A column for each class. NaN stands for null, and the first column has it wherever any has.
    pub fn read(&self, checker: &mut Checker) -> Result<Vec<Vec<f64>>> {
        let (mut columns, place): (Vec<Vec<f64>>, _) = match self {
            Self::Columns(bounds) => {
                let fault = |_| "is not a probability from 0 to 1. If it is in percent, divide it by 100".to_owned();
                let read = |bound| checker.probabilities(bound, fault, |_| String::new());
                let [first, last] = [0, bounds.len() - 1].map(|at| &bounds[at].text);
                (
                    bounds.iter().map(read).collect::<Result<_>>()?,
                    format!("`{first}` to `{last}` of --class-probability"),
                )
            }
            Self::Vector(reader, classes) => {
                let mut columns = Vec::from_iter((0..*classes).map(|_| Vec::with_capacity(checker.slice.len())));
                reader.read(checker, |vectors| {
                    for (class, column) in columns.iter_mut().enumerate() {
                        column.extend(vectors.chunks_exact(*classes).map(|vector| vector[class].clamp(0.0, 1.0)));
                    }
                })?;
                (columns, reader.bound.describe())
            }
        };
        let sums = sums(&columns);
        if sums.iter().any_wide(|sum| sum.is_nan() | ((sum - 1.0).abs() > SUM_SLACK)) {
            let wrong = (0..sums.len()).filter(|&row| (sums[row] - 1.0).abs() > SUM_SLACK).collect();
            checker.refuse(wrong, |row| {
                let (count, sum) = (columns.len(), sums[row]);
                format!("{place}: the {count} probabilities sum to {sum:.4}, not 1. Name every class, or divide each by their sum")
            })?;
            columns[0].iter_mut().zip(sums).filter(|(_, sum)| sum.is_nan()).for_each(|(first, _)| *first = f64::NAN);
        }
        Ok(columns)
    }
}

/// Of each row.
pub(super) fn sums(columns: &[Vec<f64>]) -> Vec<f64> {
    let mut sums = vec![0.0; columns[0].len()];
    columns.iter().for_each(|column| sums.iter_mut().zip(column).for_each_wide(|(sum, value)| *sum += value));
    sums
}

/// Each row's likeliest class, and its probability, which is NaN where the first class's is. Of equals it is the first.
pub(crate) fn likeliest(columns: &[Vec<f64>]) -> (Vec<f64>, Vec<f64>) {
    let (mut classes, mut chances) = (vec![0.0; columns[0].len()], columns[0].clone());
    for (column, own) in columns.iter().zip(0u32..).skip(1) {
        classes.iter_mut().zip(&mut chances).zip(column).for_each_wide(move |((class, most), &chance)| {
            *class = if chance > *most { f64::from(own) } else { *class };
            *most = if chance > *most { chance } else { *most };
        });
    }
    (classes, chances)
}

pub(crate) struct ClassLabel {
    bound: Bound,
    coder: Coder,
    pub names: Vec<String>,
    /// The flag that names classes.
    flag: &'static str,
}

impl ClassLabel {
    pub fn new(label: &str, names: Vec<String>, flag: &'static str, binder: &mut Binder) -> Result<Self> {
        let coder = Coder::new(&Column::Categorical { name: String::new(), values: names.clone() });
        Ok(Self { bound: binder.bind("--label", label, Use::Category)?, coder, names, flag })
    }

    pub fn of(label: &str, classes: &Classes, binder: &mut Binder) -> Result<Self> {
        let flag = if let ClassSource::Vector(_) = classes.probabilities { "--classes" } else { "--class-probability" };
        Self::new(label, classes.names.clone(), flag, binder)
    }

    /// The position of each row's class. NaN stands for null.
    pub fn read(&self, checker: &mut Checker) -> Result<Vec<f64>> {
        let Self { bound, coder, names, flag } = self;
        let labels = bound.categories(checker.slice)?;
        let codes = coder.encode(&labels);
        let is_stray = |row: &usize| usize::from(codes[*row]) > names.len();
        checker.refuse((0..codes.len()).filter(is_stray).collect(), |row| {
            let shown = names[..names.len().min(CLASSES_SHOWN)].join(", ");
            let more = if names.len() > CLASSES_SHOWN { ", …" } else { "" };
            let (place, label) = (bound.describe(), values::show(&labels, row));
            format!("{place}: `{label}` is none of the classes ({shown}{more}). Name it with {flag}")
        })?;
        let position = |&code: &u16| {
            if code == NULL_CODE || usize::from(code) > names.len() { f64::NAN } else { f64::from(code - 1) }
        };
        Ok(codes.iter().map(position).collect())
    }
}
