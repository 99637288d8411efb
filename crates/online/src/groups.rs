//! Groups as they appear in a stream. A group is known by the text of its conditions, so its identity lasts from run
//! to run; codes stand for those texts within one run.

use std::collections::HashMap;

/// One condition on one feature, such as `carrier = UA`.
pub type Code = u32;

/// What a row has for a named group that it is not in.
pub const NO_CONDITION: Code = 0;

const MAX_DEPTH: usize = 3;
const CODE_BITS: usize = 21;

/// Up to three conditions. With none it is all rows.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct GroupKey(u64);

impl GroupKey {
    pub fn and(self, code: Code) -> Self {
        Self(self.0 << CODE_BITS | u64::from(code))
    }

    fn codes(self) -> impl Iterator<Item = Code> {
        let code = move |place: usize| (self.0 >> (place * CODE_BITS) & ((1 << CODE_BITS) - 1)) as Code;
        (0..MAX_DEPTH).rev().map(code).filter(|&code| code != NO_CONDITION)
    }
}

/// The conditions met so far, each with the position of its feature.
#[derive(Default)]
pub struct Conditions {
    codes: HashMap<(usize, String), Code>,
    listed: Vec<(usize, String)>,
}

impl Conditions {
    pub const MAX: usize = 1_000_000;

    /// None if it is new and there are [`Self::MAX`] already.
    pub fn code(&mut self, feature: usize, text: String) -> Option<Code> {
        let condition = (feature, text);
        if let Some(&code) = self.codes.get(&condition) {
            return Some(code);
        }
        let code = (self.listed.len() < Self::MAX).then_some(self.listed.len() as Code + 1)?;
        self.listed.push(condition.clone());
        self.codes.insert(condition, code);
        Some(code)
    }

    /// The inverse of [`Self::spell`].
    pub fn key(&mut self, conditions: Vec<(usize, String)>) -> Option<GroupKey> {
        let all = (conditions.len() <= MAX_DEPTH).then(GroupKey::default)?;
        conditions.into_iter().try_fold(all, |key, (feature, text)| Some(key.and(self.code(feature, text)?)))
    }

    pub fn spell(&self, key: GroupKey) -> Vec<(usize, String)> {
        key.codes().map(|code| self.listed[code as usize - 1].clone()).collect()
    }
}

/// Which features are intersected: the first `crossed`, up to `depth` at a time. The others stand alone.
#[derive(Clone, Copy)]
pub struct Crossing {
    pub crossed: usize,
    pub depth: usize,
}

impl Crossing {
    /// How many intersections of the crossed features a row is in.
    pub fn sets(self) -> f64 {
        let choose =
            |size: usize| (0..size).map(|k| self.crossed.saturating_sub(k) as f64 / (k + 1) as f64).product::<f64>();
        (1..=self.depth).map(choose).sum()
    }

    /// Every group of a row with these codes, one for each feature, always in the same order.
    pub fn groups_of(self, codes: &[Code], keys: &mut Vec<GroupKey>) {
        fn extend(key: GroupKey, codes: &[Code], depth: usize, keys: &mut Vec<GroupKey>) {
            keys.push(key);
            for (at, &code) in codes.iter().enumerate().take_while(|_| depth > 0) {
                extend(key.and(code), &codes[at + 1..], depth - 1, keys);
            }
        }
        let (crossed, alone) = codes.split_at(self.crossed);
        keys.clear();
        extend(GroupKey::default(), crossed, self.depth.min(MAX_DEPTH), keys);
        keys.extend(alone.iter().filter(|&&code| code != NO_CONDITION).map(|&code| GroupKey::default().and(code)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_in_each_intersection_once() {
        let mut conditions = Conditions::default();
        let mut codes: Vec<Code> =
            "abcde".chars().enumerate().map(|(feature, text)| conditions.code(feature, text.into()).unwrap()).collect();
        codes[3] = NO_CONDITION;
        let (crossing, mut keys) = (Crossing { crossed: 3, depth: 2 }, Vec::new());
        crossing.groups_of(&codes, &mut keys);
        let name = |&key: &GroupKey| conditions.spell(key).into_iter().map(|(_, text)| text).collect::<String>();
        assert_eq!(keys.iter().map(name).collect::<Vec<_>>(), ["", "a", "ab", "ac", "b", "bc", "c", "e"]);
        assert_eq!(crossing.sets(), 6.0);
        assert!(keys.iter().all(|&key| conditions.key(conditions.spell(key)) == Some(key)));
    }
}
