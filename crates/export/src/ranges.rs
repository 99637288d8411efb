//! Sets of codes or levels, and the shortest SQL test for one.

use levelset_model::Level;

/// Rising, with both ends included, and with a gap between any two.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ranges(Vec<(Level, Level)>);

impl FromIterator<(Level, Level)> for Ranges {
    fn from_iter<I: IntoIterator<Item = (Level, Level)>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|(first, last)| first <= last).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let is_joined = next.0 <= kept.1.saturating_add(1);
            if is_joined {
                kept.1 = kept.1.max(next.1);
            }
            is_joined
        });
        Self(ranges)
    }
}

impl Ranges {
    pub fn spanning(ends: (Level, Level)) -> Self {
        Self::from_iter([ends])
    }

    pub fn iter(&self) -> impl Iterator<Item = (Level, Level)> {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn least(&self) -> Option<Level> {
        self.0.first().map(|range| range.0)
    }

    fn greatest(&self) -> Option<Level> {
        self.0.last().map(|range| range.1)
    }

    /// The parts of this set that lie from `first` to `last`.
    fn within(&self, (first, last): (Level, Level)) -> impl Iterator<Item = (Level, Level)> {
        let from = self.0.partition_point(|range| range.1 < first);
        let overlapping = self.0[from..].iter().take_while(move |range| range.0 <= last);
        overlapping.map(move |range| (range.0.max(first), range.1.min(last)))
    }

    pub fn meets(&self, other: &Ranges) -> bool {
        other.iter().any(|range| self.within(range).next().is_some())
    }

    pub fn intersection(&self, other: &Ranges) -> Ranges {
        other.iter().flat_map(|range| self.within(range)).collect()
    }

    pub fn without(&self, other: &Ranges) -> Ranges {
        let starts = std::iter::once(Level::MIN).chain(other.iter().map(|range| range.1.saturating_add(1)));
        let ends = other.iter().map(|range| range.0.saturating_sub(1)).chain([Level::MAX]);
        self.intersection(&starts.zip(ends).collect())
    }

    /// SQL that holds for this set and fails for the rest of `possible`, which must have more than this set.
    pub fn test(&self, name: &str, possible: &Ranges) -> String {
        let rest = possible.without(self);
        let (direct, negated) = (self.membership(name, &rest), format!("NOT {}", rest.membership(name, self)));
        if negated.len() < direct.len() { negated } else { direct }
    }

    fn membership(&self, name: &str, rest: &Ranges) -> String {
        // A gap that no possible value lies in need not be tested.
        let mut runs = self.0.clone();
        runs.dedup_by(|next, kept| {
            let is_joined = rest.within((kept.1, next.0)).next().is_none();
            if is_joined {
                kept.1 = next.1;
            }
            is_joined
        });
        let (mut tests, mut listed) = (Vec::new(), Vec::new());
        for &(first, last) in &runs {
            match () {
                _ if first == last || (runs.len() > 1 && last - first < 5) => listed.extend(first..=last),
                _ if Some(first) < rest.least() => tests.push(format!("{name} <= {last}")),
                _ if Some(last) > rest.greatest() => tests.push(format!("{name} >= {first}")),
                _ => tests.push(format!("{name} BETWEEN {first} AND {last}")),
            }
        }
        match listed[..] {
            [] => {}
            [only] => tests.push(format!("{name} = {only}")),
            _ => {
                tests.push(format!("{name} IN ({})", listed.iter().map(Level::to_string).collect::<Vec<_>>().join(",")))
            }
        }
        if tests.len() == 1 { tests.remove(0) } else { format!("({})", chain(tests, " OR ")) }
    }
}

/// Joins terms in parenthesised groups, since a parser nests one level deeper for each operator in a row.
pub(crate) fn chain(mut terms: Vec<String>, operator: &str) -> String {
    const GROUP: usize = 16;
    while terms.len() > GROUP {
        terms = terms.chunks(GROUP).map(|group| format!("({})", group.join(operator))).collect();
    }
    terms.join(operator)
}
